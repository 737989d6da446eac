"""The constants of ranking: one set for chats, documents and both mixed. See docs/search.md."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchConfig:
    # Seed lists, fused by weight / (k + rank).
    depth: int = 100
    k: float = 5
    dense: float = 1.0
    dense_context: float = 1.0
    keywords: float = 1.0
    keywords_context: float = 1.0
    about: float = 3.0
    dense_period: float = 0.5
    earlier_wording: float = 3.0
    previous_cosine: float = 0.5
    """How much the record before counts in `dense_context`."""

    # What a record takes from its neighbours along NEXT.
    spreading: int = 40
    """Only this many of the best records bring in neighbours that no list holds."""
    from_previous: float = 0.3
    from_next: float = 0.15
    from_second: float = 0.15

    # Priors.
    other_speaker: float = 0.4
    other_role: float = 0.25
    """For an assistant's or a tool's turn, when the query is about the asker."""
    in_period: float = 3.0
    only_period: float = 30.0
    """Instead, when the query asks about nothing but the period."""
    told_within_days: float = 4
    """People tell of an event some days after it, so a period that holds no record is lengthened by this much."""
    not_a_message: float = 0.6
    """For a memory or chunk, when the query asks about a speaker."""
    unrelated_chunk: float = 0.15
    """Instead, for a chunk that does not name that speaker."""
    parent: float = 0.7
    full_words: int = 40
    brevity: float = 0.4

    identifier: float = 4.0
    """What a record gains, where the best has 1, if the whole query is an identifier that it has."""

    turns: int = 60
    """How many of the best messages a fitted model puts in order."""
    clear_lead: float = 1.4
    """The best one stays first if it has this many times the score of the next."""
    passages: int = 25
    """Another does the chunks among this many hits, if there are enough of them to tell rare words from common."""
    fewest_passages: int = 10

    # Expansion through the graph.
    seeds: int = 4
    hub: int = 60
    per_node: int = 40
    candidates: int = 200
    about_decay: float = 0.25
    mention: float = 0.6
    mention_decay: float = 0.5
    fact: float = 0.4
    between_chats: float = 0.5
    """A factor for a step from one message to another. People name the same things in chats on any subject."""
    backlink: float = 0.5
    asked_entity: float = 0.15
    evidence_floor: float = 0.15
    graph: float = 4.0
    graph_k: float = 2

    # Code, whose lists are `dense`, `keywords` and `symbol`.
    symbol: float = 4.0
    same_file: float = 0.3
    """The share that a chunk takes of the second to fourth best scores in its file."""
    repeated_file: float = 0.5
    """A factor for each better chunk of the same file."""

    nudged_from: int = 5
    """How far below the last hit a record's strength can lift it from."""
    rerank_depth: int = 30


DEFAULT_CONFIG = SearchConfig()
