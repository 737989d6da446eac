"""A small, made-up example: the handbook, a chat and four memories of a ferry company's software team."""

from importlib.resources import files

from everwas import Client, DocumentInput, SearchReply

SCOPE = "demo"
QUESTION = "Where does the lead of Tidewatch live?"
DATED_QUESTION = "What does Gangway run on?"
EARLIER = "2024-06-01"

_CHAT = [
    ("Tomas", "Bookings were slow again this morning. Did anything change overnight?"),
    ("Priya", "The nightly import held a lock for twenty minutes. I moved it to three o'clock."),
    ("Tomas", "Thanks. If it happens again, we split the import by harbour."),
]
_MEMORIES = [
    ("database", "2023-09-04", "booking-api depends on Postgres."),
    ("releases", "2023-11-14", "Releases go out on Tuesdays, because no ferry sails that night."),
]
_CATEGORIES = [
    ("Systems", "Services, databases, devices and what depends or runs on what", "server"),
    ("Routines", "When releases go out, meetings and working habits", "calendar-clock"),
]
_PREDICATE = "runs_on"
_PLATFORMS = [("gangway-2024", "2024-02-05", "Windows laptops"), ("gangway-2025", "2025-03-10", "Android tablets")]


def load_and_ask(client: Client) -> SearchReply:
    """Store the example, which changes nothing the second time, and ask a question that takes two hops."""
    pages = sorted(files(__name__).joinpath("handbook").iterdir(), key=lambda page: page.name)
    documents = [DocumentInput(source_id=page.name, text=page.read_text("utf-8")) for page in pages]
    client.add_documents(documents, scope=SCOPE, collection="handbook")
    messages = [
        {"role": "user", "name": name, "content": content, "source_id": str(number)}
        for number, (name, content) in enumerate(_CHAT)
    ]
    client.add_messages("stand-up", messages, scope=SCOPE)
    _remember(client)
    client.wait(SCOPE)
    return client.search(QUESTION, scope=SCOPE, limit=2, explain=True)


def ask_now_and_then(client: Client) -> tuple[SearchReply, SearchReply]:
    """Ask one question about today, and about a day before its answer changed."""
    now, then = (
        client.search(DATED_QUESTION, scope=SCOPE, types=["memory"], limit=1, as_of=day) for day in (None, EARLIER)
    )
    return now, then


def _remember(client: Client) -> None:
    """Store the memories that are missing. One that was sent again would be kept, as a duplicate."""
    stored = [*client.memories(scope=SCOPE, include_retired=True), *client.memories(scope=SCOPE, deleted=True)]
    source_ids = {each.source_id for each in stored}
    texts = {each.text for each in stored}
    for name, description, icon in () if stored or any(client.categories(SCOPE)) else _CATEGORIES:
        client.create_category(name, description, icon=icon, scope=SCOPE)
    for source_id, day, text in _MEMORIES:
        if source_id not in source_ids and text not in texts:
            client.remember(text, scope=SCOPE, occurred_at=day, source_id=source_id)
    missing = [each for each in _PLATFORMS if each[0] not in source_ids]
    if missing and _PREDICATE not in (single_valued := client.rules(SCOPE).single_valued):
        client.set_rules(scope=SCOPE, single_valued=[*single_valued, _PREDICATE])
    for source_id, day, platform in missing:
        client.assert_fact("Gangway", _PREDICATE, platform, scope=SCOPE, occurred_at=day, source_id=source_id)
