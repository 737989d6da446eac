"""Store a memory, a chat and two documents, then ask a question that needs both documents.

Start `everwas serve`, or set EVERWAS_URL and EVERWAS_KEY, and run this file. It writes to the scope
`quickstart`, and running it again stores nothing twice.
"""

from everwas import Client, Hit

SCOPE = "quickstart"
QUESTION = "When is the data of billing-api backed up?"

DOCUMENTS = [
    {
        "source_id": "services/billing-api.md",
        "title": "billing-api",
        "text": "billing-api sends the monthly invoices. billing-api depends on [ledger-db](ledger-db.md).",
    },
    {
        "source_id": "services/ledger-db.md",
        "title": "ledger-db",
        "text": "ledger-db runs on PostgreSQL. It is backed up every night at 02:00 UTC.",
    },
]
CHAT = [
    {"role": "user", "source_id": "1", "content": "Can we deploy on Fridays?"},
    {"role": "assistant", "source_id": "2", "content": "Only before noon, so that someone can roll back."},
]


def main() -> None:
    with Client() as client:
        client.remember("Priya Raman maintains billing-api.", scope=SCOPE, tags=["ops"])
        client.add_messages("deploy-questions", CHAT, scope=SCOPE)
        client.add_documents(DOCUMENTS, scope=SCOPE, collection="handbook")
        status = client.wait(SCOPE)
        print(f"{status.records} records, {status.entities} entities, {status.facts} facts")

        reply = client.search(QUESTION, scope=SCOPE, limit=3, explain=True)

    print(f"\n{QUESTION}\n")
    for number, hit in enumerate(reply.hits, 1):
        print(f"{number}. {hit.source_id or hit.type}: {hit.text}")
        connection = describe_path(hit)
        if connection:
            print(f"   {connection}")
    print("\nFacts that these state:")
    for fact in reply.relations:
        print(f"   {fact.subject} {fact.predicate.replace('_', ' ')} {fact.object}")


def describe_path(hit: Hit) -> str | None:
    """Say how the graph led to a hit: where the walk began, and the entities that it passed."""
    if not hit.explanation or not hit.explanation.path:
        return None
    start, *steps = hit.explanation.path
    origin = f'the text "{start.name}"' if start.kind == "record" else start.name
    entities = " and ".join(step.name for step in steps if step.kind == "entity")
    return f"Connected to {origin}" + (f" through {entities}." if entities else ".")


if __name__ == "__main__":
    main()
