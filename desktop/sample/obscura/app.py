"""The sample Obscura as a service: keys, licence gates, the kill switch and the admin page."""

import secrets

from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from desktop.sample import seed
from desktop.sample.jsonrpc import Endpoint
from desktop.sample.obscura.archive import Archive, View
from desktop.sample.pages import button, copy_box, form_handler, html, page, row
from desktop.sample.service import Service
from desktop.sample.web import ANY_METHOD, bearer_token

MCP = "/api/v1/mcp"


def _refusal(status: int, code: str, message: str) -> Response:
    return JSONResponse({"error": {"code": code, "message": message}}, status)


async def _openapi(_: Request) -> Response:
    return FileResponse(seed.FOLDER / "obscura-openapi.yaml", media_type="application/yaml")


async def _add_final_slash(request: Request) -> Response:
    return RedirectResponse(request.url.replace(path=request.url.path + "/"), 307)


class Obscura(Service):
    def __init__(self) -> None:
        super().__init__()
        self.data = Archive()
        self.keys: dict[str, str] = {}  # each key's user
        self.enabled = True
        self.licensed = True
        self.semantic_licensed = True
        self.planned_tools = False
        self.sse = False
        # The first is offered to a client that asks for another.
        self.protocol_versions = ["2025-06-18", "2025-03-26"]
        self.serve_at()

    def serve_at(self, base_path: str = "", final_slash: bool = False) -> None:
        """Moves everything under `base_path`. With `final_slash`, the address on show answers 307."""
        self._base_path = base_path
        endpoint = base_path + MCP
        self.routes = [
            Route(f"{endpoint}/" if final_slash else endpoint, self._mcp, methods=["POST"]),
            Route(f"{base_path}/api/v1/openapi.yaml", _openapi),
            Route(f"{base_path}/", self._admin_page),
            Route(f"{base_path}/admin/issue", form_handler(self._issue), methods=["POST"]),
            Route(f"{base_path}/admin/revoke", form_handler(self._revoke), methods=["POST"]),
            Route(f"{base_path}/admin/switch", form_handler(self._switch), methods=["POST"]),
        ]
        if final_slash:
            self.routes.append(Route(endpoint, _add_final_slash, methods=ANY_METHOD))

    @property
    def mcp_url(self) -> str:
        return self.url + self._base_path + MCP

    def issue_key(self, user: str = "paralegal") -> str:
        if user not in self.data.users:
            raise ValueError(f"Unknown user {user!r}. Choose from: {', '.join(self.data.users)}.")
        key = "sample_" + secrets.token_hex(20)
        self.keys[key] = user
        return key

    def revoke_key(self, key: str) -> None:
        self.keys.pop(key, None)

    def snippet(self, key: str) -> str:
        return f'claude mcp add --transport http obscura {self.mcp_url} --header "Authorization: Bearer {key}"'

    async def _mcp(self, request: Request) -> Response:
        user = self.keys.get(bearer_token(request))
        if not user:
            return _refusal(401, "auth.unauthorized", "A valid API key is required.")
        if not self.licensed:
            return _refusal(403, "module.unlicensed", "This module is not licensed.")
        if not self.enabled:
            return _refusal(403, "mcp.disabled", "An administrator has switched MCP off.")
        tools = View(self.data, user).tools(self.semantic_licensed, self.planned_tools)
        about = "A sample document archive with invented data."
        response = await Endpoint("obscura", about, self.protocol_versions, tools).answer(request)
        if self.sse and response.status_code == 200:
            return Response(b"event: message\ndata: %b\n\n" % bytes(response.body), media_type="text/event-stream")
        return response

    async def _admin_page(self, _: Request) -> Response:
        switch = button(
            "Switch off" if self.enabled else "Switch on", f"{self._base_path}/admin/switch", on=not self.enabled
        )
        users = self.data.users
        return page(
            "Sample Obscura: MCP",
            row(f"MCP is {'on' if self.enabled else 'off'}.", switch),
            html("<h2>Endpoint</h2>"),
            copy_box(self.mcp_url),
            html("<h2>Keys</h2>"),
            *(
                row(f"{name} ({user})", button("Issue a key", f"{self._base_path}/admin/issue", user=user))
                for user, name in users.items()
            ),
            *(
                row(
                    f"Key ending {key[-8:]}, for {users[user]}",
                    button("Revoke", f"{self._base_path}/admin/revoke", ending=key[-8:]),
                )
                for key, user in self.keys.items()
            ),
        )

    def _issue(self, form: dict[str, str]) -> Response:
        return page(
            "Sample Obscura: new key",
            html("<p>Copy this line and paste it into Casekey. It is shown only once.</p>"),
            copy_box(self.snippet(self.issue_key(form["user"]))),
            html('<p><a href="{}/">Back to the keys</a></p>', self._base_path),
        )

    def _revoke(self, form: dict[str, str]) -> Response:
        self.keys = {key: user for key, user in self.keys.items() if key[-8:] != form["ending"]}
        return RedirectResponse(f"{self._base_path}/", 303)

    def _switch(self, form: dict[str, str]) -> Response:
        self.enabled = form["on"] == "True"
        return RedirectResponse(f"{self._base_path}/", 303)
