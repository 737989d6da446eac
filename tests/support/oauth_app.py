"""An MCP client, as it goes through OAuth."""

import base64
import hashlib

import httpx

CALLBACK = "https://claude.ai/api/mcp/auth_callback"
VERIFIER = "v" * 50
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


class App:
    """An OAuth client and its user's browser. It follows no redirect that leads away from the service."""

    def __init__(self, web, name="Claude", redirect=CALLBACK):
        self.web, self.redirect = web, redirect
        made = web.post("/register", json={"client_name": name, "redirect_uris": [redirect]}).raise_for_status().json()
        self.id, self.credentials = made["client_id"], {name: made[name] for name in ("client_id", "client_secret")}

    def authorize(self, **changes):
        asked = {"client_id": self.id, "redirect_uri": self.redirect, "response_type": "code", "state": "a b&c"}
        asked |= {"code_challenge": CHALLENGE, "scope": "claudeai", "resource": str(self.web.base_url.join("/mcp"))}
        return self.web.get("/authorize", params=asked | changes)

    def consent(self, key, decision="allow"):
        return self.web.post(self.authorize().headers["location"], data={"key": key, "decision": decision})

    def exchange(self, code, verifier=VERIFIER):
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
        return self.web.post("/token", data=form | self.credentials | {"redirect_uri": self.redirect}).json()

    def sign_in(self, key):
        return self.exchange(returned(self.consent(key))["code"])

    def refresh(self, token):
        return self.web.post("/token", data={"grant_type": "refresh_token", "refresh_token": token} | self.credentials)

    def works(self, token):
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        return {200: True, 401: False}[self.web.post("/mcp", json=LIST_TOOLS, headers=headers).status_code]


def returned(redirect):
    return dict(httpx.URL(redirect.headers["location"]).params)
