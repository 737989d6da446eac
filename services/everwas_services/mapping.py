"""Chooses what a map of the graph shows."""

from itertools import zip_longest

from everwas.errors import NotFound
from everwas.models.entities import Map, MapInput
from everwas_graph import maps
from everwas_graph.handles import Tenant
from everwas_graph.moments import END_OF_TIME


def draw(tenant: Tenant, wanted: MapInput) -> Map:
    reader = tenant.by_id() if wanted.around and not wanted.scope else tenant.reader(wanted.scope)
    if wanted.ids is not None:
        nodes, edges = maps.draw(reader, wanted.ids, wanted.shown)
        return Map(nodes=[each for each in nodes if each.degree or each.kind != "entity"], edges=edges, truncated=False)
    until, shown = wanted.as_of or END_OF_TIME, set(wanted.shown)
    if wanted.around is None:
        turns = zip_longest(*maps.starts(reader, until, wanted.limit + 1), fillvalue=list[str]())
        ids = [id for turn in turns for group in turn for id in group]
    elif (near := maps.around(reader, wanted.around, wanted.shown, until, wanted.limit + 1)) is not None:
        ids = [wanted.around, *near]
    else:
        raise NotFound("There is no such entity or record. It may have been deleted.")
    new = [id for id in dict.fromkeys(ids) if id not in shown]
    nodes, edges = maps.draw(reader, new[: wanted.limit], wanted.shown)
    return Map(nodes=nodes, edges=edges, truncated=len(new) > wanted.limit)
