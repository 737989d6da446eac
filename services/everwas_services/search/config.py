"""The constants of ranking. One set serves chats, documents and both mixed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

LIST_WEIGHTS = {
    # The cosine to the query. A long text has several vectors, and its nearest counts.
    "dense": 1.0,
    # That cosine plus part of that of the record before, which is often the question that it answers.
    "dense_context": 1.0,
    # The cosine again, among the records of the days that the query names.
    "dense_period": 0.5,
    # BM25 over stems, and over identifiers as written. IDF is counted within the searched scopes.
    "keywords": 1.0,
    # BM25 over the record together with its two neighbours.
    "keywords_context": 1.0,
    # The records about an entity that the query names, rarest entity first.
    "about": 3.0,
    # With `known_at`, the memories that matched by a text which has since been corrected.
    "earlier_wording": 3.0,
    # Code that defines a name in the query.
    "symbol": 4.0,
}
"""The ranked lists that retrieval fuses, by the names that `explain` gives them, each with its weight."""


@dataclass(frozen=True)
class SearchConfig:
    """How deep each stage looks, and how much each signal counts."""

    # Retrieval: the lists, fused by weight / (fusion_k + rank).
    list_weights: Mapping[str, float] = field(default_factory=LIST_WEIGHTS.copy)
    list_depth: int = 100
    fusion_k: float = 5
    previous_cosine: float = 0.5
    """How much the record before counts in `dense_context`."""

    # Retrieval: the shares that a record takes of its neighbours' scores.
    neighbours_of: int = 40
    """Only this many of the best records bring in neighbours that no list holds."""
    from_previous: float = 0.3
    from_next: float = 0.15
    from_second: float = 0.15
    """Of the record two before it, and of the one two after it."""

    # Retrieval: the factors that scale a score.
    parent_boost: float = 0.7
    """What a record gains if its session or document is the one that matches the keywords best."""
    in_period: float = 3.0
    """For a record of the days that the query names."""
    only_period: float = 30.0
    """Instead, when the query asks about nothing but those days."""
    told_within_days: float = 4
    """People tell of an event some days after it, so a period that holds no record is lengthened by this much."""
    other_speaker: float = 0.4
    """For a message, when the query asks about someone other than its author."""
    other_role: float = 0.25
    """For an assistant's or a tool's turn, when the query is about the asker."""
    not_a_message: float = 0.6
    """For a memory or chunk, when the query asks about a speaker."""
    unrelated_chunk: float = 0.15
    """Instead, for a chunk that does not name that speaker."""
    full_words: int = 40
    brevity_exponent: float = 0.4
    """A message of fewer than `full_words` is scaled by its share of them, to this power."""
    identifier_boost: float = 4.0
    """What a record gains, where the best has 1, if the whole query is an identifier that it has."""

    # The fitted rankers.
    ranked_turns: int = 60
    """How many of the best messages the `turn` ranker puts in order."""
    clear_lead: float = 1.4
    """The best one stays first if it has this many times the score of the next."""
    ranked_passages: int = 25
    """The `passage` ranker puts the chunks among this many records in order."""
    fewest_passages: int = 10
    """With fewer chunks than this, it could not tell rare words from common ones, and is left out."""

    # Expansion: how far a hop looks.
    seeds: int = 4
    """How many of the best records each hop starts from."""
    hub_mentions: int = 60
    """An entity with more mentions than this is a hub, whose mere mentions are not followed."""
    edges_per_node: int = 40
    links_per_seed: int = 200

    # Expansion: the weight of a step. Each falls with its entity's mentions, or its document's links, to a power.
    about_decay: float = 0.25
    mention_decay: float = 0.5
    mention_weight: float = 0.6
    fact_weight: float = 0.4
    backlink_weight: float = 0.5
    asked_entity: float = 0.15
    """For a step through an entity that the query names. That was searched for, so it leads to little that is new."""
    between_chats: float = 0.5
    """For a step from one message to another. People name the same things in chats on any subject."""
    evidence_floor: float = 0.15
    """The fit of a record that the walk reaches and that has nothing in common with the query."""

    # Expansion: its list is fused in by graph_weight * best evidence / (graph_k + rank).
    graph_weight: float = 4.0
    graph_k: float = 2
    link_ceiling: float = 0.9
    """Once a seed has all the query's words, a link between documents lifts none past this. The best hit has 1."""

    # Code.
    same_file: float = 0.3
    """The share that a chunk takes of the second to fourth best scores in its file."""
    repeated_file: float = 0.5
    """A factor for each better chunk of the same file."""
    code_limit: int = 10
    """The default `limit` of a search of code alone. The service sets this and the next from its settings."""
    code_min_cosine: float = 0
    """Code that is further from the query than this is dropped, unless it has the query's words."""

    # The final order.
    strength_reach: int = 5
    """How far below the last hit a memory's strength can lift it from."""
    rerank_depth: int = 30
    retired_document: float = 0.4
    """The factor for a passage of a document that is superseded, deprecated or retired by hand."""
    claim_margin: float = 0.03
    """A query is about an ended claim if its cosine to that is at most this much below its cosine to the record."""


DEFAULT_CONFIG = SearchConfig()
