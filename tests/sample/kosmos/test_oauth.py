import re
from urllib.parse import urlencode

import httpx
import pytest
from starlette.responses import JSONResponse

# The example of RFC 7636, appendix B.
VERIFIER = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
CHALLENGE = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"


class App:
    """An OAuth client. The sample Obscura's port stands in for its loopback callback."""

    def __init__(self, practice, browser):
        async def echo_query(request):
            return JSONResponse(dict(request.query_params))

        practice.obscura.intercept = echo_query
        self.kosmos, self.browser, self.callback = practice.kosmos, browser, practice.obscura.url + "/back"
        self.id = self.register().json()["client_id"]

    def register(self, **extra):
        body = {"redirect_uris": ["http://127.0.0.1/back"], "client_name": "<Casekey>", **extra}
        return self.browser.post("/mcp/oauth/register", json=body)

    def url(self, **extra):
        query = {"client_id": self.id, "redirect_uri": self.callback, "response_type": "code", "state": "s"}
        query |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256", **extra}
        return f"{self.kosmos.url}/mcp/oauth/authorize?{urlencode(query)}"

    def token(self, **form):
        return self.browser.post("/mcp/oauth/token", data={"client_id": self.id, **form}).json()

    def exchange(self, code, **extra):
        form = {"code": code, "redirect_uri": self.callback, "code_verifier": VERIFIER, **extra}
        return self.token(grant_type="authorization_code", **form)

    def sign_in(self, **extra):
        return self.exchange(self.kosmos.consent(self.url(**extra)).json()["code"])

    def refresh(self, tokens):
        return self.token(grant_type="refresh_token", refresh_token=tokens["refresh_token"])

    def rpc(self, tokens, method="ping", headers=(), **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.browser.post("/mcp", json=body, headers={**bearer(tokens), **dict(headers)})


def bearer(tokens):
    return {"Authorization": f"Bearer {tokens['access_token']}"}


@pytest.fixture
def app(practice, browser):
    return App(practice, browser)


@pytest.fixture
def call(app):
    tokens = app.sign_in()
    return lambda tool, **arguments: app.rpc(tokens, "tools/call", name=tool, arguments=arguments).json()


def test_registration_rules(app):
    for uri in ("http://other.example/", "http://localhost.example/", "app://back", "https://a.example/#x"):
        assert app.register(redirect_uris=[uri]).status_code == 400
    assert [app.register().status_code for _ in range(30)] == [201] * 29 + [429]


def test_a_confidential_client_must_show_its_secret(app, browser):
    client = app.register(token_endpoint_auth_method="client_secret_basic").json()
    form = {"client_id": client["client_id"], "token": "unknown"}
    assert browser.post("/mcp/oauth/revoke", data=form).status_code == 401
    basic = httpx.BasicAuth(client["client_id"], client["client_secret"])
    assert browser.post("/mcp/oauth/revoke", data=form, auth=basic).status_code == 200


def test_consent_and_its_errors(kosmos, app, browser):
    assert "&lt;Casekey&gt;" in browser.get(app.url()).text
    denied = kosmos.consent(app.url(), allow=False).json()
    assert denied == {"error": "access_denied", "state": "s", "iss": kosmos.url}
    assert kosmos.consent(app.url(code_challenge_method="plain")).json()["error"] == "invalid_request"
    assert kosmos.consent(app.url(response_type="token")).json()["error"] == "unsupported_response_type"
    assert kosmos.consent(app.url(resource=kosmos.url)).json()["error"] == "invalid_target"
    assert kosmos.consent(app.url(redirect_uri=app.callback + "/else")).status_code == 400
    assert kosmos.consent(app.url(client_id="unknown")).status_code == 400


def test_a_failed_exchange_spends_the_code(kosmos, app):
    code = kosmos.consent(app.url()).json()["code"]
    assert app.exchange(code, code_verifier="x" * 43)["error"] == "invalid_grant"
    assert app.exchange(code)["error"] == "invalid_grant"


def test_expiry_revocation_and_disconnect(kosmos, app, browser, press):
    kosmos.oauth.access_seconds = 0
    expired = app.sign_in()
    assert app.rpc(expired).json()["error"] == "invalid_token"
    kosmos.oauth.access_seconds = 3600
    fresh, other = app.refresh(expired), app.sign_in()
    browser.post("/mcp/oauth/revoke", data={"client_id": app.id, "token": fresh["refresh_token"]})
    assert [app.rpc(tokens).status_code for tokens in (fresh, other)] == [401, 200]
    browser.get("/dash/")
    press(browser, browser.get("/settings/claude/"), "Disconnect")
    assert app.rpc(other).status_code == 401


def test_a_token_is_good_for_one_resource(kosmos, app, browser):
    both = [app.sign_in(), app.sign_in(resource=kosmos.url + "/matters/api/")]
    assert [app.rpc(tokens).status_code for tokens in both] == [200, 401]
    assert [browser.get("/matters/api/", headers=bearer(t)).status_code for t in both] == [401, 200]
    assert [browser.get("/case/api/matters/", headers=bearer(t)).status_code for t in both] == [401, 401]


@pytest.mark.parametrize(("generation", "tool_count"), [("C", 11), ("C2", 15), ("C3", 15)])
def test_tool_count_of_older_generations(kosmos, app, generation, tool_count):
    kosmos.generation = generation
    assert len(app.rpc(app.sign_in(), "tools/list").json()["result"]["tools"]) == tool_count


def test_cross_site_request_is_refused(app):
    assert app.rpc(app.sign_in(), headers={"Origin": "https://other.example"}).status_code == 403


def test_a_crash_is_one_sentence_with_no_status(kosmos, call, paralegal):
    kosmos.generation = "C3"
    kosmos.data.add_settlement(1, kosmos.data.today, "Offer", None)
    crashed = call("read_matter", matter_id=1, section="settlement")["result"]
    assert crashed["isError"]
    assert re.fullmatch(r"[A-Za-z ]+\.", crashed["content"][0]["text"])
    assert paralegal.get("/case/api/matter/1/settlement/").status_code == 500

    kosmos.lose_reply("add_task", "crash")
    assert not call("find_matter", query="birch")["result"]["isError"]
    assert call("add_task", description="Saved all the same")["result"] == crashed
    assert kosmos.data.tasks.of(None)[-1].description == "Saved all the same"
