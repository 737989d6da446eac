"""Chooses the claims that are worth knowing about a person, a name or the work."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from pydantic import JsonValue

from everwas.days import local_time
from everwas.models.claims import Standing
from everwas.models.profile import Profile, ProfileClaim
from everwas.selection import Moment, stored_facets, wanted_facets
from everwas_graph import profile
from everwas_graph.handles import Reader, Tenant
from everwas_graph.profile import ClaimFilter, CurrentClaim
from everwas_pipelines.dates import due_by
from everwas_pipelines.labels import read_labels, select_labels
from everwas_pipelines.profile import build_profile
from everwas_pipelines.statements import normalise_wording

MOST_CLAIMS = 1000

_SHORTEST_LINE = 8
"""In tokens. It is too few, which leaves some claims to spare for those that are dropped after the query."""
_UNDATED_PLAN_LASTS = timedelta(days=90)
_SAME_IN_JSON = re.compile(r"[\w@.-]+", re.ASCII)


@dataclass(frozen=True)
class ProfileRequest:
    """Whose profile is wanted, and from which memories."""

    subject: str | None
    scopes: Sequence[str] | None
    as_of: datetime | None
    max_tokens: int
    tags: Sequence[str] = ()
    metadata: Mapping[str, JsonValue] = field(default_factory=dict)


def get_profile(tenant: Tenant, count: Callable[[str], int], request: ProfileRequest) -> Profile:
    """Return the profile of the subject, or with none that of the caller."""
    reader = tenant.reader(request.scopes).at(Moment(as_of=request.as_of))
    subject = (request.subject or tenant.access.name).strip()
    limit = _limit_for(request.max_tokens)
    # The store narrows by what it can, so that other users' claims do not use up the limit.
    pieces = [str(value) for value in request.metadata.values() if type(value) in (str, int)]
    only = ClaimFilter(limit, tags=request.tags, metadata_has=list(filter(_SAME_IN_JSON.fullmatch, pieces)))
    found = profile.claims_about(reader, _spellings(subject) if request.subject else [subject], only)
    facets = set(wanted_facets(request.metadata))
    claims = _worth_knowing(reader, [each for each in found if facets <= stored_facets(each.metadata)])
    built = build_profile(subject, claims, request.max_tokens, count, tenant.utc_offset)
    return built.model_copy(update={"truncated": built.truncated or len(found) == limit})


def person_claims(reader: Reader, name: str, max_tokens: int) -> list[ProfileClaim]:
    """Return enough of the claims about someone to fill so many tokens, best first."""
    return _worth_knowing(reader, profile.claims_about(reader, [name], ClaimFilter(_limit_for(max_tokens))))


def work_claims(reader: Reader, standings: Collection[Standing], max_tokens: int) -> list[ProfileClaim]:
    """Like `person_claims`, for the project."""
    return _worth_knowing(reader, profile.claims_about_work(reader, ClaimFilter(_limit_for(max_tokens), standings)))


def _limit_for(max_tokens: int) -> int:
    return min(MOST_CLAIMS, max(100, max_tokens // _SHORTEST_LINE))


def _spellings(name: str) -> set[str]:
    """The indexes tell cases apart."""
    return {name, name.lower(), name.upper(), name.title(), name.capitalize()}


def _worth_knowing(reader: Reader, found: Sequence[CurrentClaim]) -> list[ProfileClaim]:
    """Drop repeats and the plans whose date has passed. An old plan with no date goes last."""
    now = reader.selection.moment.as_of or datetime.now(UTC)
    ahead = []
    stale: list[CurrentClaim] = []
    for each in found:
        if each.standing != "plan" or each.pinned:
            ahead.append(each)
        elif due := due_by(each.text, local_time(each.said_at, each.utc_offset)):
            ahead += [each] if due > now else []
        else:
            (ahead if now - each.said_at < _UNDATED_PLAN_LASTS else stale).append(each)
    # The judge has found the repeats within each scope. It never looks across them.
    distinct: dict[tuple[str, ...], ProfileClaim] = {}
    for claim in map(_as_line, (*ahead, *stale)):
        speaker = claim.author if claim.subject in ("me", "user") else ""
        distinct.setdefault((normalise_wording(claim.text), speaker, *claim.parties), claim)
    return list(distinct.values())


def _as_line(claim: CurrentClaim) -> ProfileClaim:
    labels = read_labels(*select_labels(claim.tags, claim.metadata, parties=True))
    return ProfileClaim(
        **claim.model_dump(include=set(ProfileClaim.model_fields)),
        parties=sorted(f"{key}: {value}" for key, values in labels.items() for value in values),
        session_scope=claim.session and (claim.learned_in or claim.scope),
    )
