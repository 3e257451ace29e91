"""Parsing of a token, a URL or both, alone or in prose."""

import re

from desktop.core.errors import InvalidInputError
from desktop.services.interface.service import Service
from desktop.services.paste.setup import (
    COPY_AGAIN_HINT,
    Setup,
    build_ambiguity_error,
    find_endpoint_service,
    get_token_lengths,
    get_url_path,
    is_placeholder,
    validate_address,
)
from desktop.services.registry import SERVICES

_MIN_TOKEN_LENGTH = 8
_MIN_PROSE_TOKEN_LENGTH = 20

_ADDRESS_LABELS = {"address", "url", "server", "endpoint", "site"}
_LABELS = _ADDRESS_LABELS | {"api", "mcp", "key", "token", "bearer", "authorization", "", "-", "–", "=", "•"}
_HOST = re.compile(
    r"(?:(?:[^\W_]|[.-])+\.(?:[a-z]{2,24}|[A-Z]{2,24}|[A-Z][a-z]{1,23}|xn--[a-z0-9-]+)"
    r"|[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[[0-9a-fA-F:]+\]|(?i:localhost)|[\w-]+(?=:[0-9]))"
    r"(?::[0-9]{1,5})?(?:/.*)?"
)


def parse_prose(text: str) -> Setup:
    if re.fullmatch(r"<[\w -]{1,30}>", text) and not _HOST.fullmatch(text[1:-1]):
        return Setup(None, token=text)  # a placeholder, which `validate_token` reports
    words = [_strip_punctuation(word) for word in _join_wrapped_tokens(_split_words(text))]
    addresses = [word for word in words if _is_address(word)]
    other_words = [word for word in words if not _is_label(word) and not _is_address(word)]
    tokens = [word for word in other_words if len(word) >= _MIN_TOKEN_LENGTH]
    if len(other_words) > 1 or not tokens:
        tokens = [word for word in other_words if _is_unambiguous_token(word)]
    if len(tokens) < len(other_words):
        addresses = _find_labelled_addresses(words)
    if len(set(tokens)) > 1 or (tokens and len(other_words) == 2 and not all(map(_is_complete_word, other_words))):
        raise build_ambiguity_error("more than one token, or a token in pieces")
    if len(set(map(validate_address, addresses))) > 1:
        raise build_ambiguity_error("more than one address")
    if not addresses and not tokens:
        raise InvalidInputError("That is not a token, an address or a set-up block.", COPY_AGAIN_HINT)
    endpoints = list(filter(find_endpoint_service, addresses))
    if len({get_url_path(address).lower() for address in endpoints}) > 1:
        raise build_ambiguity_error("more than one address")
    address = min(endpoints or filter(_find_service, addresses), default=min(addresses, default=None))
    token = min(tokens, default=None)
    if service := _find_service(address or ""):
        return Setup(service.kind, address, token, sign_in=bool(endpoints) and service.paste.supports_oauth)
    return Setup(None, address, token)


def _is_label(word: str) -> bool:
    names = {name.lower() for service in SERVICES.values() for name in (service.label, service.paste.token_header)}
    return word.lower() in _LABELS | names


def _split_words(text: str) -> list[str]:
    text = re.sub(r"(?i)\b(token|key|address|url)[:=]", r"\1 ", text)
    return re.sub(r"(?i)\]\(|(?=<https?://)", " ", text).split()  # Markdown's and Outlook's links


def _join_wrapped_tokens(words: list[str]) -> list[str]:
    """Rejoin a token of known length that was wrapped across two lines."""
    joined_words: list[str] = []
    for word in words:
        fragments = [_strip_punctuation(fragment) for fragment in (*joined_words[-1:], word)]
        candidate = "".join(fragments)
        has_label = any(map(_is_label, fragments))
        if (
            joined_words
            and len(candidate) in get_token_lengths()
            and re.fullmatch(r"[\w-]+", candidate)
            and not has_label
        ):
            joined_words[-1] = candidate
        else:
            joined_words.append(word)
    return joined_words


def _strip_punctuation(word: str) -> str:
    """Return `word` without surrounding quotes, brackets and sentence punctuation."""
    if "..." in word or (word[0] in "<[" and len(word) < min(get_token_lengths()) and is_placeholder(word[1:-1])):
        return word
    return re.sub(r"^\[(?![0-9a-fA-F]*:)", "", word.lstrip("\"'`(<").rstrip("\"'`)>.,;:!?"))


def _is_address(word: str) -> bool:
    return "://" in word or bool(_HOST.fullmatch(word))


def _is_unambiguous_token(word: str) -> bool:
    """Return whether `word` can only be a token, even within prose."""
    looks_random = re.search(r"[0-9]|[a-z][A-Z]", word) and "@" not in word
    return len(word) in get_token_lengths() or (len(word) >= _MIN_PROSE_TOKEN_LENGTH and bool(looks_random))


def _is_complete_word(word: str) -> bool:
    return _is_unambiguous_token(word) or (word.isalpha() and (word.islower() or word.istitle()))


def _find_labelled_addresses(words: list[str]) -> list[str]:
    """Return the addresses that are labelled or identify a service, so that no token is sent to a signature link."""
    addresses = []
    for index, word in enumerate(words):
        has_label = _ADDRESS_LABELS.intersection(label.lower() for label in words[max(0, index - 2) : index])
        if _is_address(word) and (has_label or _find_service(word) or any(kind in word.lower() for kind in SERVICES)):
            addresses.append(word)
    return addresses


def _find_service(address: str) -> Service | None:
    with_page = (service for service in SERVICES.values() if get_url_path(address).lower() in service.paste.pages)
    return find_endpoint_service(address) or next(with_page, None)
