"""Detects a Kosmos server's features. It reports no version, and firms run every generation."""

import asyncio
import datetime as dt
import time
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from desktop.core.errors import RequestRejectedError, ServiceError, TokenRejectedError
from desktop.core.network.failures import build_wrong_service_error
from desktop.core.network.messages import UnreadableResponseError
from desktop.core.state.settings import Capabilities
from desktop.services.kosmos.models import Calendar, Feature, Matters, PracticeSearch, RouteMissingError

if TYPE_CHECKING:
    from desktop.services.kosmos.api.client import KosmosClient

_PROBES: dict[Feature, tuple[str, dict[str, str]]] = {
    "notes": ("/notes/api/matters/", {"q": "zzzz"}),
    "matters": ("/case/api/matters/", {"q": "zzzz"}),
    "calendar": ("/events/api/", {"start": "2000-01-01", "end": "2000-01-01"}),
    "directory": ("/matters/api/", {"q": "zzzz"}),
    "office": ("/case/api/events/", {}),
}
_EVENT_SEARCH_DAYS = (7, 190)  # before and after today


async def validate_token(client: KosmosClient) -> None:
    """Validate the token with the cheapest request that every generation supports."""
    try:
        await client.read("/search/api/", PracticeSearch, {"q": "0", "scope": "matters"})
    except (RouteMissingError, RequestRejectedError, UnreadableResponseError) as error:
        raise build_wrong_service_error("Kosmos", error.details or error.title) from None


async def discover_features(client: KosmosClient) -> frozenset[str]:
    """Return the features detectable without a token. Kosmos is identified by the format of its 401 response."""
    with suppress(TokenRejectedError):
        await validate_token(client)
    return frozenset({"mcp"} if await _has_mcp(client) else ())


async def _has_mcp(client: KosmosClient) -> bool:
    status, _ = await client.read_raw("/mcp")
    _require_conclusive_status(status)
    return status in (401, 405)


def _require_conclusive_status(status: int) -> None:
    if status >= 500 or status == 429:  # inconclusive, and a guessed feature would be stored
        raise ServiceError("Kosmos is not answering properly.", "Try again in a minute.", f"HTTP {status}")


async def probe_capabilities(client: KosmosClient) -> Capabilities:
    await validate_token(client)
    responses = await asyncio.gather(*(client.read_raw(path, query) for path, query in _PROBES.values()))
    features: set[str] = {"mcp"} if await _has_mcp(client) else set()
    user = ""
    for feature, (status, content) in zip(_PROBES, responses, strict=True):
        _require_conclusive_status(status)
        if status == 405 if feature == "office" else status == 200 and content.lstrip().startswith(b"{"):
            features.add(feature)
            if feature == "directory":
                user = _parse_user_name(content)
    if "office" in features and await probe_event_types(client, features):
        features.add("event_type")
    return Capabilities(frozenset(features), user=user, checked_at=time.time())


async def probe_event_types(client: KosmosClient, features: Collection[str]) -> bool:
    """Return whether events have `event_type`. With no row to inspect, assume so if "directory" is absent."""
    today = dt.date.today()
    for span in map(dt.timedelta, _EVENT_SEARCH_DAYS if "calendar" in features else ()):
        calendar = await client.read("/events/api/", Calendar, {"start": str(today - span), "end": str(today + span)})
        if calendar.events:
            return calendar.events[0].event_type is not None
    return "directory" not in features


def _parse_user_name(content: bytes) -> str:
    try:
        user = msgspec.json.decode(content, type=Matters).user
    except msgspec.DecodeError:
        return ""
    return (user.name or user.email) if user else ""
