"""Backend behavior shared by token and OAuth connections to Kosmos."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress

from desktop.core.access.rules import Rules
from desktop.core.errors import CasekeyError, TokenRejectedError
from desktop.core.network.failures import RateLimitedError
from desktop.core.state.settings import Connection
from desktop.services.interface.backend import Backend, LayoutCheck
from desktop.services.interface.call import RecordRestrictedError
from desktop.services.interface.tool import WriteResult
from desktop.services.kosmos.compatibility import check_layouts
from desktop.services.kosmos.models import RecordNotFoundError, RouteMissingError
from desktop.services.kosmos.parsers.sections import DOCUMENTS
from desktop.services.kosmos.prompts import PROMPTS
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tokens import add_token_hint

RETRY_DELAYS_SECONDS = (0.3, 0.6, 1.2, 2.0, 3.0, 3.0, 3.0, 3.0)


class KosmosBackend[GatewayT: KosmosGateway](Backend[GatewayT]):
    prompts = PROMPTS

    async def deliver(self, client: GatewayT, send: Callable[[], Awaitable[WriteResult]]) -> WriteResult:
        """Retry `send` on RateLimitedError: the rate limit is shared, and a rejected write never reached Kosmos."""
        for delay_seconds in RETRY_DELAYS_SECONDS:
            await client.acquire_slot()
            with suppress(RateLimitedError):
                return await send()
            await asyncio.sleep(delay_seconds * random.uniform(0.5, 1.5))  # jitter desynchronizes the clients' retries
        await client.acquire_slot()
        return await send()

    def explain(self, error: CasekeyError, connection: Connection, rules: Rules) -> CasekeyError:
        if isinstance(error, RecordNotFoundError) and rules.has_restrictions:
            return RecordRestrictedError()
        if isinstance(error, RecordNotFoundError):
            return RecordNotFoundError(
                error.title, "(Only open matters can be read; search_kosmos also lists closed ones.)"
            )
        if isinstance(error, RouteMissingError):
            return RouteMissingError(error.title, "It may have been upgraded. Restarting Claude updates the tool list.")
        return add_token_hint(error, connection) if isinstance(error, TokenRejectedError) else error

    async def matters(self, client: GatewayT, query: str) -> dict[int, str]:
        return {matter.id: matter.name or "(no name)" for matter in await client.list_open_matters(query)}

    async def list_all_matters(self, client: GatewayT) -> dict[int, str]:
        matters, _ = await client.list_known_matters()
        return {matter.id: matter.name or "(no name)" for matter in matters if matter.is_verified}

    async def matter_name(self, client: GatewayT, matter_id: int) -> str | None:
        return (await client.read_section(matter_id, "overview")).matter

    async def fetch_document_name(self, client: GatewayT, document_id: int) -> str | None:
        return (await client.read_document(document_id)).name

    async def fetch_document_names(self, client: GatewayT, matter_id: int) -> dict[int, str]:
        return {row.id: row.name for row in (await client.read_rows(matter_id, DOCUMENTS)).rows}

    async def check_layouts(self, client: GatewayT) -> list[LayoutCheck]:
        return await check_layouts(client)
