"""The `Service` declaration for Kosmos: credentials, user-facing text and backend selection."""

import threading
from collections.abc import Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Literal, get_args

from desktop.core.network.route import Network
from desktop.core.state.settings import Capabilities, Connection
from desktop.services.interface.service import ConnectionTestResult, Credential, Service, SignIn
from desktop.services.kosmos.models import Feature
from desktop.services.kosmos.paste import PASTE
from desktop.services.kosmos.tokens import COMPANION, get_token_route

if TYPE_CHECKING:
    from desktop.services.interface.backend import Backend


async def _discover_features(url: str, network: Network) -> frozenset[str]:
    from desktop.services.kosmos.api.client import KosmosClient
    from desktop.services.kosmos.api.probe import discover_features

    async with aclosing(KosmosClient(url, network, token="")) as client:
        return await discover_features(client)


def _begin_sign_in(url: str, network: Network, open_url: Callable[[str], None], cancel: threading.Event | None) -> str:
    from desktop.services.kosmos.oauth.grant import sign_in

    return sign_in(url, network, open_url, cancel)


def _end_sign_in(url: str, network: Network, secret: str) -> None:
    from desktop.services.kosmos.oauth.grant import revoke_at_server

    revoke_at_server(url, network, secret)


class KosmosService(Service):
    kind, label, prefix = "kosmos", "Kosmos", ""
    paste = PASTE
    has_matters = True
    connection_test_call = "find_matter", {"query": ""}
    variables = "KOSMOS_URL", "KOSMOS_TOKEN"
    all_capabilities = Capabilities(frozenset(get_args(Feature)))
    companion = COMPANION
    get_token_route = staticmethod(get_token_route)
    discover = staticmethod(_discover_features)
    token = Credential(
        page="/settings/claude/",
        page_button="Open Kosmos's settings page",
        warning="Rotating or revoking the token in Kosmos also cuts off the LibreOffice companion, "
        "which then has to be downloaded again.",
        left_after_revoke="The token itself still works at Kosmos until you revoke it on its Claude settings page.",
    )
    sign_in = SignIn(
        noun="sign-in",
        renewal="sign-in",
        page=token.page,
        page_button=token.page_button,
        endpoint="/mcp",
        lacks="With browser sign-in, Kosmos cuts every text at 40,000 characters, about a fifth of a long deposition, "
        "so Claude reads and finds quotations only in that part. A token reads whole documents.",
        left_after_revoke="The sign-in could not be ended at Kosmos. Press Disconnect on its Claude settings page.",
        lists_matters=False,
        begin=_begin_sign_in,
        end=_end_sign_in,
    )

    # The backends are imported lazily: they load every tool, which the status and the tray never need.
    def backend(self, connection: Connection) -> Backend[Any]:
        if connection.signed_in:
            from desktop.services.kosmos.oauth.backend import OAuthBackend

            return OAuthBackend()
        from desktop.services.kosmos.api_backend import ApiBackend

        return ApiBackend()

    def tool_names(self) -> list[str]:
        from desktop.services.kosmos.tools.catalog import TOOLS

        return [tool.name for tool in TOOLS]

    def trial(self, matters: list[str] | None) -> ConnectionTestResult:
        if matters is None:
            return ConnectionTestResult(
                "Claude can reach Kosmos.", "Find my matter for (client's name) and catch me up on it."
            )
        if not matters:
            return ConnectionTestResult(
                "Claude can reach Kosmos, where it sees no open matters.", "Which matters are open in Kosmos?"
            )
        count_text = f"{len(matters)} open matter{'' if len(matters) == 1 else 's'}"
        return ConnectionTestResult(f"Claude can see {count_text}.", f"Catch me up on {' '.join(matters[0].split())}")

    def get_record_path(self, kind: Literal["matter", "document"], number: int) -> str:
        return f"/matters/{number}" if kind == "matter" else f"/case/documents/{number}/view/"

    def build_project_instructions(self, connection: Connection, matter_id: int, matter_name: str) -> str:
        from desktop.services.kosmos.prompts import build_project_instructions

        return build_project_instructions(connection, matter_id, matter_name)
