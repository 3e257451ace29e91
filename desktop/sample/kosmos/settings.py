"""The pages that a browser opens. There is no sign-in: `?user=` chooses whose page it is."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from desktop.sample.kosmos.call import Feature
from desktop.sample.kosmos.firm import Firm
from desktop.sample.kosmos.notes import note_path
from desktop.sample.kosmos.oauth import OAuth
from desktop.sample.pages import Markup, button, copy_box, form_handler, html, page, row, user_links
from desktop.sample.web import Handler

PAGE = "/settings/claude/"
DASHBOARD = "/dash/"
COMPANION = "/case/drafts/companion/kosmos-companion.oxt"


class Settings:
    def __init__(self, kosmos: Firm, oauth: OAuth) -> None:
        self._kosmos = kosmos
        self._oauth = oauth

    def routes(self) -> list[Route]:
        kosmos = self._kosmos
        return [
            Route("/", self._dashboard),
            Route(DASHBOARD, self._dashboard),
            Route(PAGE, self._after_dashboard(self._show)),
            Route(COMPANION, self._after_dashboard(self._companion)),
            self._action("rotate", lambda form: kosmos.rotate(form["user"])),
            self._action("revoke", lambda form: kosmos.revoke(form["user"])),
            self._action("grant", lambda form: kosmos.grant_note(int(form["note"]))),
            self._action("disconnect", lambda form: self._oauth.connections.pop(form["connection"], None)),
        ]

    def _action(self, name: str, act: Callable[[dict[str, str]], object]) -> Route:
        def act_and_return(form: dict[str, str]) -> Response:
            back = RedirectResponse(f"{PAGE}?user={form['user']}", 303)
            act(form)
            return back

        return Route(f"{PAGE}{name}/", form_handler(act_and_return), methods=["POST"])

    def _user(self, request: Request) -> str:
        user = request.query_params.get("user", "")
        return user if user in self._kosmos.data.users else "paralegal"

    def _after_dashboard(self, show: Handler) -> Handler:
        """A user's first page of the day is the dashboard, which forgets where they were going."""

        async def handle(request: Request) -> Response:
            kosmos, user = self._kosmos, self._user(request)
            if kosmos.dashboard_seen.get(user) == kosmos.data.today:
                return await show(request)
            kosmos.dashboard_seen[user] = kosmos.data.today
            return RedirectResponse(f"{DASHBOARD}?user={user}", 302)

        return handle

    async def _dashboard(self, request: Request) -> Response:
        kosmos, user = self._kosmos, self._user(request)
        kosmos.dashboard_seen[user] = kosmos.data.today
        return page(
            "Sample Kosmos: Dashboard",
            html("<p>Kosmos shows this page first each day, whichever page you asked for. Ask again to go on.</p>"),
            html('<p><a href="{}?user={}">Settings: Claude</a></p>', PAGE, user),
        )

    async def _show(self, request: Request) -> Response:
        kosmos, user = self._kosmos, self._user(request)
        return page(
            "Sample Kosmos: Claude",
            user_links({login: who.name for login, who in kosmos.data.users.items()}, user),
            *self._token_part(user),
            *(self._sign_in_part(user) if Feature.MCP in kosmos.features else []),
            *(self._notes_part(user) if Feature.NOTES in kosmos.features else []),
        )

    def _token_part(self, user: str) -> list[Markup]:
        heading = html("<h2>Token</h2>")
        if user not in self._kosmos.keys:
            generate = button("Generate token", PAGE + "rotate/", user=user)
            return [heading, html("<p>You have no token.</p>"), generate]
        buttons = [button("Rotate", PAGE + "rotate/", user=user), button("Revoke", PAGE + "revoke/", user=user)]
        if Feature.SHOWS_KEY not in self._kosmos.features:
            return [heading, html("<p>You have a token, which the LibreOffice companion uses.</p>"), *buttons]
        companion = html('<p>The <a href="{}?user={}">LibreOffice companion</a> shares it.</p>', COMPANION, user)
        return [heading, copy_box(self._kosmos.block(user)), *buttons, companion]

    def _sign_in_part(self, user: str) -> list[Markup]:
        connections = [
            row(connection.client.name, button("Disconnect", PAGE + "disconnect/", user=user, connection=key))
            for key, connection in self._oauth.connections.items()
            if connection.user == user
        ]
        return [html("<h2>Browser sign-in</h2>"), copy_box(f"{self._kosmos.url}/mcp"), *connections]

    def _notes_part(self, user: str) -> list[Markup]:
        call = self._kosmos.call(user, {})
        parts = [html("<h2>Notes that Claude may write to</h2>")]
        for note in call.data.notes.values():
            if call.sees(note.matter_id):
                grant = button("Allow for 24 hours", PAGE + "grant/", user=user, note=note.id)
                parts.append(row(note_path(call, note), html("<em>Allowed</em>") if note.writable else grant))
        return parts

    async def _companion(self, request: Request) -> Response:
        if not (self._kosmos.has_ai_provider and self._kosmos.has_case_file):
            return Response(status_code=404, media_type="text/html")
        return Response(
            self._kosmos.companion(self._user(request)),
            headers={"Content-Disposition": 'attachment; filename="kosmos-companion.oxt"'},
            media_type="application/vnd.openofficeorg.extension",
        )
