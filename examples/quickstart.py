"""Store a memory, a chat and two documents, then ask a question that needs both documents.

Start `everwas serve`, or set EVERWAS_URL and EVERWAS_KEY, and run this file. It writes to the scope
`quickstart`, and running it again stores nothing twice.
"""

from everwas import Client

SCOPE = "quickstart"

DOCUMENTS = [
    {
        "source_id": "services/billing-api.md",
        "title": "billing-api",
        "text": "billing-api sends the monthly invoices. It stores them in [ledger-db](ledger-db.md).",
    },
    {
        "source_id": "services/ledger-db.md",
        "title": "ledger-db",
        "text": "ledger-db is a PostgreSQL cluster. It is backed up every night at 02:00 UTC.",
    },
]
CHAT = [
    {"role": "user", "source_id": "1", "content": "Can we deploy on Fridays?"},
    {"role": "assistant", "source_id": "2", "content": "Only before noon, so that someone can roll back."},
]


def main() -> None:
    with Client() as client:
        client.remember("The staging environment is rebuilt every Monday.", scope=SCOPE, tags=["ops"])
        client.add_messages("deploy-questions", CHAT, scope=SCOPE)
        client.add_documents(DOCUMENTS, scope=SCOPE, collection="handbook")
        status = client.wait(SCOPE)
        print(f"{status.records} records, {status.entities} entities, {status.facts} facts")

        reply = client.search("When is the data of billing-api backed up?", scope=SCOPE, limit=3, explain=True)
        for hit in reply.hits:
            print(f"{hit.score:.2f}  {hit.type}: {hit.text}")
            if hit.explanation and hit.explanation.path:
                print("      via", " > ".join(step.name for step in hit.explanation.path))


if __name__ == "__main__":
    main()
