"""The sample's few web pages. `html` escapes every value that is not itself markup."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from html import escape
from string import Template

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from desktop.sample import seed
from desktop.sample.web import Handler, error_page, read_form

# Only a page that we served knows this, so another site cannot submit our forms.
_FORM_TOKEN = secrets.token_urlsafe()


class Markup(str):
    """Text that is already safe HTML."""


def html(template: str, *values: object) -> Markup:
    return Markup(template.format(*(v if isinstance(v, Markup) else escape(str(v)) for v in values)))


def joined(parts: Iterable[Markup]) -> Markup:
    return Markup("\n".join(parts))


def button(label: str, action: str, **fields: object) -> Markup:
    fields["csrf"] = _FORM_TOKEN
    hidden = joined(html('<input type="hidden" name="{}" value="{}">', *field) for field in fields.items())
    return html('<form method="post" action="{}">{}<button>{}</button></form>', action, hidden, label)


def row(text: str, control: Markup) -> Markup:
    return html('<div class="row"><span>{}</span>{}</div>', text, control)


def copy_box(text: str) -> Markup:
    return html('<pre>{}</pre><button class="copy" type="button">Copy</button>', text)


def user_links(names: Mapping[str, str], chosen: str) -> Markup:
    link = '<a href="?user={0}" aria-current="{1}">{2} ({0})</a>'
    links = (html(link, user, str(user == chosen).lower(), name) for user, name in names.items())
    return html("<nav>Signed in as {}</nav>", joined(links))


def page(title: str, *parts: Markup) -> Response:
    frame = Template((seed.FOLDER / "page.html").read_text(encoding="utf-8"))
    headers = {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}
    return HTMLResponse(frame.substitute(title=escape(title), body=joined(parts)), headers=headers)


def form_handler(act: Callable[[dict[str, str]], Response]) -> Handler:
    """Handles the post of a `button`."""

    async def handle(request: Request) -> Response:
        form = await read_form(request)
        if form.get("csrf") != _FORM_TOKEN:
            return error_page(403)
        try:
            return act(form)
        except KeyError, ValueError:  # a missing field, or one that names nothing
            return error_page(400)

    return handle
