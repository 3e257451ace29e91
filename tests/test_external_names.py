"""Snapshots of the names that assistants, scripts, policies and stored files depend on.

A difference is a breaking change or needs a migration. The snapshots contain no Python identifier that is not also an
external name. To accept an intended change: pytest tests/test_external_names.py --snapshot-update
"""

import argparse
import sqlite3
from contextlib import closing
from typing import get_args

import msgspec.inspect
import pytest

from desktop.cli.arguments import build_parser
from desktop.core import errors
from desktop.core.access import review_channel
from desktop.core.access.policy.model import build_policy_keys
from desktop.core.claude import history
from desktop.core.state import keychain_records, settings, token_age
from desktop.core.state.activity import events, progress
from desktop.core.state.fleet import files
from desktop.facade import diagnosis, fleet, status
from desktop.facade.self_test import run
from desktop.main import main
from desktop.services.kosmos.oauth import grant
from desktop.services.kosmos.tools.catalog import TOOLS
from desktop.services.registry import build_service_catalog
from tests.support.callers import StdioClient

JSON_OUTPUT_TYPES = {
    "status": status.Status,
    "doctor": diagnosis.Diagnosis,
    "doctor --self-test": run.Report,
    "fleet": list[fleet.Computer],
}
STORED_TYPES = {
    "settings": settings.Settings,
    "keychain records": keychain_records.KeychainRecord,
    "token ages": token_age._TokenEntry,
    "claude history": history.HistoryRecord,
    "fleet state": files.State,
    "fleet row": events.Row,
    "export cursor": progress.ExportCursor,
    "sign-in grant": grant._Grant,
    "approvals": review_channel.ChannelEndpoint,
}


def list_parameter_paths(schema, path=""):
    """Return the dotted path of every property in the JSON `schema`, and `path=value` for every enum value."""
    paths = [f"{path}={value}" for value in schema.get("enum", ())]
    for name, property_schema in schema.get("properties", {}).items():
        property_path = f"{path}.{name}".removeprefix(".")
        paths += [property_path, *list_parameter_paths(property_schema, property_path)]
    if "items" in schema:
        paths += list_parameter_paths(schema["items"], f"{path}[]")
    return sorted(paths)


def list_field_paths(type_info, path="", ancestors=()):
    """Return the dotted path of every encoded field in `type_info`, and `path=value` for every literal value."""
    match type_info:
        case msgspec.inspect.LiteralType(values=values):
            return [f"{path}={value}" for value in values]
        case msgspec.inspect.EnumType(cls=enum):
            return [f"{path}={member.value}" for member in enum]
        case msgspec.inspect.Metadata(type=annotated_type):
            return list_field_paths(annotated_type, path, ancestors)
        case msgspec.inspect.UnionType(types=members):
            return [field_path for member in members for field_path in list_field_paths(member, path, ancestors)]
        case msgspec.inspect.CollectionType(item_type=item_type):
            return list_field_paths(item_type, f"{path}[]", ancestors)
        case msgspec.inspect.DictType(value_type=value_type):
            return list_field_paths(value_type, f"{path}.*", ancestors)
    if not hasattr(type_info, "fields") or type_info.cls in ancestors:
        return []
    paths = []
    for index, field in enumerate(type_info.fields):
        # An array-like struct is stored by position, so its field order is part of the format.
        key = f"{index}:{field.encode_name}" if getattr(type_info, "array_like", False) else field.encode_name
        field_path = f"{path}.{key}".removeprefix(".")
        paths += [field_path, *list_field_paths(field.type, field_path, (*ancestors, type_info.cls))]
    return sorted(paths)


def list_arguments(parser):
    """Return each flag, then each positional argument in order, with its choices."""
    flags, positionals = [], []
    for action in parser._actions:
        choices = "|".join(sorted(action.choices or ()))
        flags += [f"{flag} {choices}".strip() for flag in action.option_strings]
        if not action.option_strings:
            positionals.append(choices or action.metavar)
    return [*sorted(flags), *positionals]


def test_kosmos_tools_with_all_features(snapshot):
    assert {tool.name: list_parameter_paths(tool.schema) for tool in TOOLS} == snapshot


@pytest.mark.parametrize("kind", ["kosmos", "obscura"])
def test_tools_and_prompts_listed_by_the_server(home, connect, kind, snapshot):
    with StdioClient(home, connect(kind)) as server:
        server.handshake()
        tools = server.ask("tools/list")["result"]["tools"]
        prompts = server.ask("prompts/list").get("result", {}).get("prompts", [])
    assert {
        "tools": {tool["name"]: list_parameter_paths(tool["inputSchema"]) for tool in tools},
        "prompts": {prompt["name"]: [argument["name"] for argument in prompt["arguments"]] for prompt in prompts},
    } == snapshot


def test_commands_flags_and_choices(snapshot):
    parser = build_parser()
    (commands,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    parsers = {"casekey": parser, **commands.choices}
    assert {name: list_arguments(command_parser) for name, command_parser in parsers.items()} == snapshot


@pytest.mark.parametrize("command", JSON_OUTPUT_TYPES)
def test_json_output_keys(command, snapshot):
    assert list_field_paths(msgspec.inspect.type_info(JSON_OUTPUT_TYPES[command])) == snapshot


@pytest.mark.parametrize("command", ["activity", "fleet"])
def test_csv_columns(home, tmp_path, capsys, command, snapshot):
    directory_arguments = [str(tmp_path)] if command == "fleet" else []
    main(["--home", str(home.state_directory), command, *directory_arguments, "--csv"])
    assert capsys.readouterr().out.removeprefix("\ufeff").splitlines()[0].split(",") == snapshot


def test_policy_keys(snapshot):
    assert sorted(build_policy_keys(build_service_catalog())) == snapshot


@pytest.mark.parametrize("store", STORED_TYPES)
def test_stored_fields(store, snapshot):
    assert list_field_paths(msgspec.inspect.type_info(STORED_TYPES[store])) == snapshot


def test_activity_database_columns(home, connect, snapshot):
    connect()
    query = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    with closing(sqlite3.connect(home.state_directory / "activity.db")) as database:
        columns = [column for (column,) in database.execute(f"{query} ORDER BY t.name, c.cid")]
    assert [column for column in columns if not column.startswith("sqlite_")] == snapshot


def test_logged_values(snapshot):
    assert {
        "outcomes": sorted(events.OUTCOMES),
        "denial reasons": sorted(get_args(errors.DenialReason)),
        "actions": sorted(events.NON_CALL_ACTIONS),
        "details": [events.NO_TEXT_DETAIL],
    } == snapshot
