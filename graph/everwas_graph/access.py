"""OAuth clients, and the hashes of the codes and tokens issued to them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Literal

from everwas_graph.database import Database, Run

TokenKind = Literal["code", "access", "refresh"]

ADD_CLIENT = "CREATE (:OAuthClient {id: $id, registration: $registration, created_at: datetime.realtime()})"

DROP_UNUSED_CLIENTS = """
MATCH (c:OAuthClient) WHERE c.used_at IS NULL
WITH c ORDER BY c.created_at DESC SKIP $keep
SET c.created_at = c.created_at
WITH c WHERE c.used_at IS NULL DELETE c
"""

FIND_CLIENT = "MATCH (c:OAuthClient {id: $id}) RETURN c.registration AS registration"

# Its lock keeps a rotation from adding tokens to a grant that is being revoked.
LOCK_CLIENT = "MATCH (c:OAuthClient {id: $id}) SET c.used_at = datetime.realtime()"

ADD_TOKENS = "UNWIND $tokens AS token CREATE (t:OAuthToken) SET t = token"

FIND_TOKEN = """
MATCH (t:OAuthToken {hash: $hash}) USING INDEX t:OAuthToken(hash)
WHERE t.kind = $kind AND t.expires_at > datetime.realtime()
MATCH (k:Key {hash: t.key}) WHERE k.revoked_at IS NULL
RETURN t.grant AS grant, t.client AS client, t.key AS key, t.terms AS terms, t.expires_at AS expires_at
"""

SPEND_TOKEN = """
MATCH (t:OAuthToken {hash: $hash}) WHERE t.spent_at IS NULL SET t.spent_at = datetime.realtime() RETURN t.hash
"""

REVOKE_GRANT = "MATCH (t:OAuthToken {grant: $grant}) DELETE t"

SWEEP = "MATCH (t:OAuthToken) WHERE t.expires_at <= datetime.realtime() WITH t LIMIT 1000 DELETE t"


@dataclass(frozen=True)
class Token:
    """A stored code, access token or refresh token."""

    hash: str
    kind: TokenKind
    grant: str
    """Shared by all that descend from one consent."""
    client: str
    key: str
    """The hash of the key that consented."""
    terms: str
    """What the client asked for, which the store does not read."""
    expires_at: datetime


class Grants:
    """Stores OAuth clients and their tokens."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add_client(self, id: str, registration: str, *, unused_kept: int) -> None:
        """Register a client. Of those that nobody has approved, only the newest stay."""
        self._database.write(ADD_CLIENT, {"id": id, "registration": registration})
        self._database.write(DROP_UNUSED_CLIENTS, {"keep": unused_kept})

    def client(self, id: str) -> str | None:
        """Return a client's registration."""
        return next((row["registration"] for row in self._database.read(FIND_CLIENT, {"id": id})), None)

    def token(self, hash: str, kind: TokenKind) -> Token | None:
        """Return a token, spent or not, unless it has expired or its key is revoked."""
        for row in self._database.read(FIND_TOKEN, {"hash": hash, "kind": kind}):
            return Token(hash, kind, **row | {"expires_at": row["expires_at"].to_native()})
        return None

    def issue(self, tokens: Sequence[Token], spending: Token | None = None) -> bool:
        """Store tokens of one grant. If `spending` was spent before, revoke the grant instead, and return False."""

        def work(run: Run) -> bool:
            run(LOCK_CLIENT, {"id": tokens[0].client})
            if spending and not run(SPEND_TOKEN, {"hash": spending.hash}):
                run(REVOKE_GRANT, {"grant": spending.grant})
                return False
            run(ADD_TOKENS, {"tokens": [asdict(each) for each in tokens]})
            return True

        self._database.write(SWEEP)
        return self._database.transaction(work)

    def revoke(self, token: Token) -> None:
        """Remove every token of its grant."""

        def work(run: Run) -> None:
            run(LOCK_CLIENT, {"id": token.client})
            run(REVOKE_GRANT, {"grant": token.grant})

        self._database.transaction(work)
