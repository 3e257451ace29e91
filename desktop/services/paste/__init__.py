"""Parsing of pasted text into a URL and a token. No error message echoes the input."""

from desktop.core.errors import InvalidInputError
from desktop.services.paste.blocks import find_setups, is_config_block, parse_config_entry
from desktop.services.paste.companion import parse_companion
from desktop.services.paste.prose import parse_prose
from desktop.services.paste.setup import (
    COPY_AGAIN_HINT,
    PastedConnection,
    Setup,
    build_ambiguity_error,
    format_service_names,
)
from desktop.services.paste.text import normalize_paste
from desktop.services.registry import SERVICES

__all__ = ["MAX_PASTE_LENGTH", "PastedConnection", "parse_companion", "parse_config_entry", "parse_paste"]

MAX_PASTE_LENGTH = 200_000


def parse_paste(text: str, kind: str | None = None) -> PastedConnection:
    """Parse `text`. With `kind`, select that service's setup, and reject text that has only another service's."""
    if len(text) > MAX_PASTE_LENGTH:
        raise InvalidInputError(
            f"That is more than {MAX_PASTE_LENGTH:,} characters.", f"Paste only the part for {format_service_names()}."
        )
    text = normalize_paste(text)
    if not text:
        raise InvalidInputError("Nothing was pasted.", COPY_AGAIN_HINT)
    setups = find_setups(text)
    if not setups and is_config_block(text):
        raise InvalidInputError(f"That text holds no complete set-up for {format_service_names()}.", COPY_AGAIN_HINT)
    return _select_setup(setups or [parse_prose(text)], kind)


def _select_setup(setups: list[Setup], kind: str | None) -> PastedConnection:
    candidates = [setup for setup in setups if kind is None or setup.kind in (kind, None)]
    if not candidates:
        raise InvalidInputError(
            f"That is for {_get_service_label(setups[0].kind)}, not for {_get_service_label(kind)}.",
            f"Paste what {_get_service_label(kind)} gave you.",
        )
    candidates = [setup for setup in candidates if setup.is_kind_certain] or candidates
    name, *other_names = sorted({_get_service_label(setup.kind) for setup in candidates})
    if other_names:
        raise build_ambiguity_error(f"set-ups for both {name} and {other_names[0]}")
    results = {setup.validate_fields(kind) for setup in candidates}
    if len({(result.url, result.path) for result in results}) > 1:
        raise build_ambiguity_error(f"more than one {name} set-up")
    if len({result.token for result in results if result.token}) > 1:
        raise build_ambiguity_error(f"more than one {name} token")
    return max(results, key=lambda result: bool(result.token))


def _get_service_label(kind: str | None) -> str:
    return SERVICES[kind].label if kind else ""
