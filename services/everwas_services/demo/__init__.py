"""A small, made-up example: the handbook, a chat and two memories of a ferry company's software team."""

from importlib.resources import files

from everwas import Client, DocumentInput, SearchReply

SCOPE = "demo"
QUESTION = "Where does the lead of Tidewatch live?"

_CHAT = [
    ("Tomas", "Bookings were slow again this morning. Did anything change overnight?"),
    ("Priya", "The nightly import held a lock for twenty minutes. I moved it to three o'clock."),
    ("Tomas", "Thanks. If it happens again, we split the import by harbour."),
]
_MEMORIES = [
    "booking-api depends on Postgres.",
    "Releases go out on Tuesdays, because no ferry sails that night.",
]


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
    for text in _MEMORIES:
        client.remember(text, scope=SCOPE)
    client.wait(SCOPE)
    return client.search(QUESTION, scope=SCOPE, limit=2, explain=True)
