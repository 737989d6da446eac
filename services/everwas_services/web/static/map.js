// The brain map: which part of the graph is loaded, and how it looked on the chosen day.

import { post } from "./api.js";
import { colour, createDrawing, group } from "./drawing.js";
import { RecordSheet } from "./record.js";
import { Selection } from "./selection.js";
import { useEvent, useLoad } from "./state.js";
import { dateOf, endOfDay, local, withOffset } from "./time.js";
import { toast } from "./toast.js";
import { Button, Empty, Loaded, count, html } from "./ui.js";
import { useEffect, useMemo, useRef, useState } from "./vendor/hooks.js";

const DAY = 86_400_000;
const MOST_NODES = 600;

// The slider counts days from 1970.
const dayOf = (time) => Date.parse(dateOf(time)) / DAY;
const dateAt = (day) => new Date(day * DAY).toISOString().slice(0, 10);

/** By id, whether each node and edge `holds`, has `ended` or is `unborn` at this time. */
function statesAt({ nodes, edges }, time) {
  const own = ({ valid_from: from, valid_to: to }) => (from && local(from) > time ? "unborn" : to && local(to) <= time ? "ended" : "holds");
  const states = new Map(nodes.map((node) => [node.id, own(node)]));
  const entities = nodes.filter((node) => node.kind === "entity");
  const around = new Map(entities.map((node) => [node.id, []]));
  for (const edge of edges) for (const end of [edge.source, edge.target]) around.get(end)?.push(own(edge));
  for (const { id, degree } of entities) {
    // An entity fades only if all of its edges are known to have ended.
    const known = around.get(id);
    if (known.some((state) => state !== "unborn")) states.set(id, known.includes("holds") || known.length < degree ? "holds" : "ended");
  }
  for (const edge of edges) {
    const unborn = [edge.source, edge.target].some((end) => states.get(end) === "unborn");
    states.set(edge.id, unborn ? "unborn" : own(edge));
  }
  return states;
}

/** What was loaded first goes first, once there is too much to stay smooth. */
function joined(old, added, near) {
  const distinct = (items) => [...new Map(items.map((each) => [each.id, each])).values()];
  const nodes = distinct([...old.nodes, ...added.nodes]).filter((node, n, all) => n >= all.length - MOST_NODES || node.id === near);
  const ids = new Set(nodes.map((node) => node.id));
  const edges = distinct([...old.edges, ...added.edges]).filter((edge) => ids.has(edge.source) && ids.has(edge.target));
  return { nodes, edges, near };
}

export function MapView({ at }) {
  const { scope, around, id } = at;
  const first = useLoad(() => post("map", { scope, around }), [scope, around], { live: false });
  useEffect(() => void import("./vendor/force-graph.js"), []);
  return html`<${Loaded} from=${first}>
      ${(map) =>
        map.nodes.length
          ? html`<${Explorer} key=${around} first=${map} scope=${scope} around=${around} />`
          : html`<${Empty} icon="waypoints" title="Nothing to draw yet">Memories, and the people and things that they name, appear here.<//>`}
    <//>
    ${id && html`<${RecordSheet} key=${id} id=${id} />`}`;
}

function Explorer({ first, scope, around }) {
  const today = dayOf(Date.now());
  const [map, setMap] = useState(() => joined(first, first));
  const [day, setDay] = useState(today);
  const [selected, setSelected] = useState(around);
  const [drawing, setDrawing] = useState();
  const [element, latest] = [useRef(), useRef()];
  const states = useMemo(() => statesAt(map, day === today ? new Date() : endOfDay(dateAt(day))), [map, day]);
  const days = [...map.nodes, ...map.edges].flatMap((each) => [each.valid_from, each.valid_to]).filter(Boolean).map(dayOf);

  async function load(near, when) {
    const as_of = when !== today && withOffset(endOfDay(dateAt(when)));
    try {
      const added = await post("map", { scope, around: near, as_of, shown: map.nodes.map((node) => node.id), limit: near ? 25 : 60 });
      if (added.nodes.length) setMap((old) => joined(old, added, near));
    } catch (error) {
      toast(error.message, { failed: true });
      if (error.status === 404) refresh();
    }
  }
  // What has gone is asked for again too, as its deletion may have been undone.
  const gone = useRef([]);
  async function refresh() {
    const ids = [...new Set([...map.nodes.map((node) => node.id), ...gone.current])].slice(0, 1000);
    try {
      const fresh = await post("map", { scope, ids });
      gone.current = ids.filter((id) => !fresh.nodes.some((node) => node.id === id));
      setMap(joined(fresh, fresh));
    } catch (error) {
      toast(error.message, { failed: true });
    }
  }
  useEvent("changed", refresh);
  latest.current = (id) => {
    setSelected(id);
    if (id) load(id, day);
  };
  // A large store's overview has only its latest part, so a day on which little shows needs one of its own.
  function settle(when) {
    const then = statesAt(map, endOfDay(dateAt(when)));
    if (first.truncated && !around && map.edges.filter((edge) => then.get(edge.id) !== "unborn").length < 40) load(undefined, when);
  }
  function pickDate({ target }) {
    if (!target.value || !target.validity.valid) return;
    setDay(target.valueAsNumber / DAY);
    settle(target.valueAsNumber / DAY);
  }

  useEffect(() => {
    const made = createDrawing(element.current, { onPick: (id) => latest.current(id) });
    made.then(setDrawing, (error) => toast(`The map cannot be drawn. ${error.message}`, { failed: true }));
    return () => made.then((each) => each.destroy());
  }, []);
  useEffect(() => drawing?.show(map), [drawing, map]);
  useEffect(() => drawing?.mark(states, selected), [drawing, states, selected]);

  const born = map.nodes.filter((node) => states.get(node.id) !== "unborn");
  const facts = (state) => map.edges.filter((edge) => edge.kind === "fact" && states.get(edge.id) === state).length;
  const summary = `${count(born.length, "node")}, ${count(facts("holds"), "fact")}, ${facts("ended")} retired`;
  return html`<div class="explorer">
    <div class="card stage">
      <div ref=${element} class="canvas" role="img" aria-busy=${!drawing} aria-label="A map of ${summary}" />
      <div class="zoom">
        <${Button} icon="plus" aria-label="Zoom in" onClick=${() => drawing?.zoom(1.5)} />
        <${Button} icon="minus" aria-label="Zoom out" onClick=${() => drawing?.zoom(1 / 1.5)} />
        <${Button} icon="maximize" aria-label="Fit the map" onClick=${() => drawing?.fit()} />
      </div>
      <div class="legend">
        ${[...new Set(born.map(group))].sort().map((name) => html`<span><i style=${{ background: colour(name) }} />${name}</span>`)}
      </div>
    </div>
    <div class="card row time">
      <input type="date" aria-label="Date" min="1000-01-01" max="9999-12-30" value=${dateAt(day)} onChange=${pickDate} />
      <input type="range" class="grows" aria-label="Time" aria-valuetext=${dateAt(day)} value=${day}
        min=${Math.min(day, today - 1, ...days.map((each) => each - 1))} max=${Math.max(day, today, ...days)}
        onInput=${(event) => setDay(Number(event.target.value))} onChange=${(event) => settle(Number(event.target.value))} />
      <${Button} aria-disabled=${day === today} onClick=${() => setDay(today)}>Today<//>
      <small role="status">${summary}</small>
    </div>
    <${Selection} nodes=${born} edges=${map.edges} states=${states} selected=${selected} scope=${scope} onPick=${latest.current} />
  </div>`;
}
