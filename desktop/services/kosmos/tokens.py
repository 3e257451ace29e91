"""Instructions for obtaining a Kosmos token. The older settings page displays it; the current one does not."""

from desktop.core.errors import TokenRejectedError
from desktop.core.state.settings import Connection
from desktop.services.interface.service import Companion, TokenRoute

COMPANION = Companion(
    label="LibreOffice companion",
    path="/case/drafts/companion/kosmos-companion.oxt",
    troubleshooting_steps=(
        (
            "If you see Kosmos's dashboard or its sign-in page",
            "Kosmos shows the dashboard first each day, whatever you asked for. Sign in if asked, then download again.",
        ),
        (
            "If you see “Not found” (404)",
            "Your Kosmos administrator has to add an AI key under Settings > Integrations, or switch the case file "
            "on. Until then, use browser sign-in.",
        ),
    ),
)

# The page stopped showing the token when /mcp came. The other two came later, and Casekey 0.1.0 stored only those.
_HIDDEN_TOKEN_FEATURES = frozenset({"mcp", "office", "directory"})


def get_token_route(features: frozenset[str]) -> TokenRoute:
    if features & _HIDDEN_TOKEN_FEATURES:
        return TokenRoute(
            "This Kosmos does not show your token on any page. It is inside a small file, the LibreOffice companion, "
            "which your browser downloads. You do not need LibreOffice, and you do not open the file.",
            download=COMPANION,
            offers_sign_in=True,
            renewal_hint="For a different token, first press Rotate on Kosmos's settings page.",
        )
    return TokenRoute(
        "In Kosmos, open Settings, then Claude Desktop. Press Generate token if it is offered, then copy what the "
        "page shows. If you land on the dashboard, open the page again.",
        renewal_hint="For a different token, first press Rotate there.",
    )


def add_token_hint(error: TokenRejectedError, connection: Connection) -> TokenRejectedError:
    """Return `error` with a hint on obtaining a new token from this Kosmos. `details` keeps Kosmos's message."""
    if connection.signed_in or connection.lacks_token:
        return error
    download_url = connection.url + COMPANION.path
    if connection.name and not connection.secret_id:  # from the environment, so this Kosmos was never probed
        hint = (
            "Set KOSMOS_TOKEN to the current one. An older Kosmos shows it under Settings > Claude Desktop; "
            f"today's has it only in config.json, inside the zip file {download_url}."
        )
    elif get_token_route(connection.abilities.features).download:
        hint = (
            "Choose Replace token in Casekey, which takes the current one from a download: "
            "this Kosmos's settings page does not show it."
        )
    else:
        hint = (
            "Copy the current one from Settings > Claude Desktop in Kosmos, and choose Replace token in Casekey. "
            "If that page no longer shows it, Replace token has another way."
        )
    return TokenRejectedError(error.title, hint, error.details)
