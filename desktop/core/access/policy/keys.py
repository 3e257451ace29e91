"""Parsing and validation of policy keys and values."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath, PureWindowsPath
from types import MappingProxyType
from typing import Any

from desktop.core.access.declaration import Key, ValueType
from desktop.core.access.policy.sources import parse_nested_members
from desktop.core.access.rules import NO_LIMITS, RULE_KEYS, SECTIONS, WRITE_MODES, Rules
from desktop.core.errors import InvalidInputError
from desktop.core.network.address import normalize_proxy_setting, parse_origin
from desktop.core.system.account import normalize_account_name

MAX_RETENTION_DAYS = 36_500
MAX_ERROR_COUNT = 100  # computing suggestions is slow, and a file with more errors is not a policy

_TRUE_VALUES, _FALSE_VALUES = ("true", "1", "yes", "on"), ("false", "0", "no", "off")

# An integer below 100,000,000 with thousands separators: a comma, or a no-break, figure, thin or narrow space.
# No id is larger, so "101,204,305" has only one reading.
_THOUSANDS_GROUP = r"(?:[,\xa0\u2007\u2009\u202f][0-9]{3})"
_GROUPED_INTEGER = rf"(?:[0-9]{{1,2}}{_THOUSANDS_GROUP}{{2}}|[0-9]{{1,3}}{_THOUSANDS_GROUP})"
_ID_LIST_ITEM = re.compile(rf"(?<![0-9],){_GROUPED_INTEGER}(?![^\s,;]|,[0-9])|[^\s,;]+")


@dataclass(frozen=True)
class ServiceCatalog:
    """The service kinds and tool names that a policy can reference. Injected, because core imports no service."""

    kinds: tuple[str, ...]
    tool_names: Callable[[], Collection[str]]  # lazy, because loading the tools is slow


class _InvalidValueError(ValueError):
    """A validation failure with one error message per element of `args`."""


def parse_settings(
    members: Iterable[tuple[str, object]],
    keys: Mapping[str, Key],
    vocabulary: ServiceCatalog,
    key_description: str = "a policy key",
) -> tuple[dict[str, Any], list[str]]:
    """Return the validated values by key and the error messages, each of which names its key."""
    settings: dict[str, Any] = {}
    errors: list[str] = []
    parsers, seen_keys = _build_parsers(vocabulary), set()
    keys_by_normalized_name = {key.replace("_", ""): key for key in keys}
    for name, value in members:
        if len(errors) >= MAX_ERROR_COUNT:
            break
        key = keys_by_normalized_name.get(re.sub(r"[\s_-]", "", str(name)).lower())
        if key is None:
            errors.append(f"{_quote_name(name)} is not {key_description}.{_format_suggestion(str(name), keys, 0.6)}")
        elif key in seen_keys:
            errors.append(f'"{key}" is given twice.')
        else:
            seen_keys.add(key)
            try:
                settings[key] = parsers[keys[key].form](value)
            except ValueError as error:
                errors += [f'"{key}" {message}' for message in _get_error_messages(error)]
    return settings, errors


def serialize_value(value: Any) -> Any:
    """Convert a validated `value` to JSON-compatible types that parse back to the same value."""
    if isinstance(value, Rules):
        value = {name: getattr(value, name) for name in RULE_KEYS if getattr(value, name) != getattr(NO_LIMITS, name)}
    if isinstance(value, Mapping):
        return {name: serialize_value(item) for name, item in value.items()}
    return sorted(value) if isinstance(value, frozenset) else value


def merge_user_limits(entries: Iterable[tuple[str, Rules]]) -> Mapping[str, Rules]:
    """If `entries` names an account twice, the limits of both entries apply."""
    limits_by_user: dict[str, Rules] = {}
    for name, limits in entries:
        limits_by_user[name] = limits_by_user.get(name, NO_LIMITS).apply_limits(limits)
    return MappingProxyType(dict(sorted(limits_by_user.items())))


def parse_version(version: str) -> tuple[int, ...]:
    return (*map(int, version.split(".")), 0, 0)[:3]


def _get_error_messages(error: ValueError) -> Sequence[str]:
    return error.args if isinstance(error, _InvalidValueError) else [str(error)]


def _parse_items[T](parse: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Apply `parse` to `items`, collecting the errors of all invalid items instead of stopping at the first."""
    values, errors = [], list[str]()
    for item in items:
        try:
            values.append(parse(item))
        except ValueError as error:
            errors += _get_error_messages(error)
            if len(errors) >= MAX_ERROR_COUNT:
                break
    if errors:
        raise _InvalidValueError(*errors)
    return values


def _quote_name(name: object) -> str:
    return f'"{repr(str(name)[:60])[1:-1]}"'


def _format_suggestion(name: str, names: Iterable[str], min_similarity: float) -> str:
    from difflib import get_close_matches  # imported late: a correct policy rarely needs it

    matches = get_close_matches(name[:60].lower(), list(names), 1, min_similarity)
    return f' Did you mean "{matches[0]}"?' if matches else ""


def _parse_text(value: object) -> str:
    lines = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(line, str) for line in lines):
        raise ValueError("must be text.")
    return "\n".join(map(str, lines)).strip().encode(errors="replace").decode()


def _parse_display_text(value: object) -> str:
    """Strip control characters, which pasted text can contain and a macOS profile cannot store."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]", "", _parse_text(value)).strip()


def _normalize_scalar(value: object) -> str:
    return str(value).strip().lower() if isinstance(value, str | int) else ""


def _split_items(value: object, item_pattern: str = r"[^\s,;]+") -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    if not all(type(item) in (str, int) for item in items):
        raise ValueError("must be a list of names or whole numbers.")
    return [token for item in items for token in re.findall(item_pattern, _parse_text(str(item)))]


def _parse_boolean(value: object) -> bool:
    if _normalize_scalar(value) not in _TRUE_VALUES + _FALSE_VALUES:
        raise ValueError("must be true or false.")
    return _normalize_scalar(value) in _TRUE_VALUES


def _validate_choice(token: str, choices: Sequence[str]) -> str:
    if token not in choices:
        raise ValueError(f"cannot be {_quote_name(token)}. Choose from: {', '.join(choices)}.")
    return token


def _parse_address(value: object) -> str:
    text = _parse_text(value)
    if "*" in text:
        raise ValueError("cannot use wildcards.")
    try:
        return parse_origin(text) if text else ""
    except InvalidInputError as error:
        raise ValueError(f"has a wrong address. {error.title}") from None


def split_id_list(text: str) -> list[str]:
    """Split `text` at commas, semicolons and whitespace, except inside what may be one integer, such as "1,204"."""
    return _ID_LIST_ITEM.findall(text)


def _parse_id_list(value: object) -> frozenset[int]:
    items = []
    for line in _split_items(value, r"[^\r\n]+"):
        # An array has one id in each element, so there a plain space may be a thousands separator too.
        is_one_item = isinstance(value, list | tuple) and re.fullmatch(_GROUPED_INTEGER, line.replace(" ", ","))
        items += [line] if is_one_item else split_id_list(line)
    return frozenset(_parse_items(_parse_id, items))


def _parse_id(item: str) -> int:
    if re.fullmatch(_GROUPED_INTEGER, item.replace(" ", ",")):
        groups = re.findall("[0-9]+", item)
        raise ValueError(
            f'must list ids, and "{item}" is ambiguous. '
            f'Write {"".join(groups)} for one id, or "{"; ".join(groups)}" for {len(groups)} ids.'
        )
    if not re.fullmatch(r"[1-9][0-9]{0,17}", item):
        raise ValueError(f"must list ids, which are whole numbers: {_quote_name(item)} is not one.")
    return int(item)


def _parse_tool_name(name: str, vocabulary: ServiceCatalog) -> str:
    """Reject a likely misspelling, which would leave a tool enabled. Accept other unknown names: services add tools."""
    known_names = vocabulary.tool_names()
    name = re.sub(f"^({'|'.join(vocabulary.kinds)})_", "", name.lower())
    if name not in known_names:
        suggestion = _format_suggestion(name, known_names, 0.85)
        if suggestion or not re.fullmatch(r"[a-z][a-z0-9_.-]{0,63}", name):
            raise ValueError(f"lists {_quote_name(name)}, which is not a tool.{suggestion}")
    return name


def _parse_day_count(value: object) -> int:
    token = _normalize_scalar(value)
    if not re.fullmatch(r"[0-9]{1,5}", token) or not 1 <= int(token) <= MAX_RETENTION_DAYS:
        raise ValueError(f"must be a whole number from 1 to {MAX_RETENTION_DAYS}.")
    return int(token)


def _parse_absolute_path(value: object) -> str:
    path = _parse_text(value).strip('"')  # Explorer's "Copy as path" adds the quotes
    is_absolute = PurePosixPath(path).is_absolute() or PureWindowsPath(path).is_absolute()
    if path and not (is_absolute and path.isprintable()):
        raise ValueError("must be a full path, without variables. In JSON, double each backslash.")
    return path


def _parse_proxy(value: object) -> str:
    try:
        return normalize_proxy_setting(_parse_text(value))
    except InvalidInputError as error:
        raise ValueError(f"is wrong. {error.advice}") from None


def _parse_patterns(value: object) -> frozenset[str]:
    """A pattern may contain spaces, as in "Visual Studio Code"."""
    return frozenset(
        " ".join(_parse_display_text(item).lower().split()) for item in _split_items(value, r"[^\s,;][^\r\n,;]*")
    ) - {""}


def _parse_version_text(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(v?[0-9]{1,6}(\.[0-9]{1,6}){0,2})?", _normalize_scalar(value)):
        raise ValueError('must be a version in quotes, such as "0.2.0".')
    return _normalize_scalar(value).removeprefix("v")


def _parse_user_limits(value: object, vocabulary: ServiceCatalog) -> Mapping[str, Rules]:
    def parse_entry(entry: tuple[str, object]) -> tuple[str, Rules]:
        name, members = normalize_account_name(_parse_text(entry[0])), parse_nested_members(entry[1])
        if not re.fullmatch(r'[^*?,;"/]+', name) or not name.isprintable():
            raise ValueError(f"lists {_quote_name(entry[0])}, which is not one person's sign-in name.")
        if members is None:
            raise ValueError(f'must give {_quote_name(name)} keys and values, such as {{"blocked_matters": [7]}}.')
        limits, errors = parse_settings(members, RULE_KEYS, vocabulary, "a key that can be set for one person")
        if errors:
            raise _InvalidValueError(*(f"for {_quote_name(name)}: {message}" for message in errors))
        return name, replace(NO_LIMITS, **limits)

    entries = parse_nested_members(value)
    if entries is None:
        raise ValueError('must give each name its limits, such as {"sam": {"blocked_matters": [7]}}.')
    return merge_user_limits(_parse_items(parse_entry, entries))


def _build_parsers(vocabulary: ServiceCatalog) -> dict[ValueType, Callable[[object], object]]:
    def build_list_parser(parse: Callable[[str], object]) -> Callable[[object], object]:
        return lambda value: frozenset(_parse_items(parse, _split_items(value)))

    return {
        "switch": _parse_boolean,
        "text": _parse_display_text,
        "lines": _parse_display_text,
        "address": _parse_address,
        "addresses": build_list_parser(_parse_address),
        "write mode": lambda value: _validate_choice(_normalize_scalar(value), WRITE_MODES),
        "tools": build_list_parser(lambda name: _parse_tool_name(name, vocabulary)),
        "sections": build_list_parser(lambda item: _validate_choice(item.lower(), SECTIONS)),
        "ids": _parse_id_list,
        "matters": _parse_id_list,
        "path": _parse_absolute_path,
        "proxy": _parse_proxy,
        "days": _parse_day_count,
        "patterns": _parse_patterns,
        "people": lambda value: _parse_user_limits(value, vocabulary),
        "version": _parse_version_text,
    }
