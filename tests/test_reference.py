"""The tool and command references are generated. To refresh them: python -m tests.test_reference"""

import argparse
from pathlib import Path

import pytest

from desktop.cli.arguments import build_parser
from desktop.services.kosmos.backend import KosmosBackend
from desktop.services.kosmos.tools.catalog import TOOLS

DOCS = Path(__file__).parent.parent / "docs"
MARKER = "<!-- Everything below is generated: python -m tests.test_reference -->\n"
FEATURE_LABELS = {"notes": "notes", "calendar": "the calendar API", "office": "time, event and contact writes"}


def escape_cell(text):
    return str(text).replace("|", "\\|")


def describe_values(schema):
    if schema["type"] == "array":
        return f"list of {describe_values(schema['items'])}"
    if schema["type"] == "object":
        return "{" + ", ".join(f"`{name}`" for name in schema["properties"]) + "}"
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if "maxLength" in schema:
        return f"text, up to {schema['maxLength']:,} characters"
    if schema.get("maximum", 10**9) < 10**9:
        return f"{schema['minimum']} to {schema['maximum']}"
    return schema.get("format") or {"string": "text", "boolean": "true or false"}.get(schema["type"], schema["type"])


def render_tool_reference():
    lines = ["", "## Kosmos tools"]
    for tool in TOOLS:
        feature_note = f" Listed only where Kosmos has {FEATURE_LABELS[tool.feature]}." if tool.feature else ""
        lines += ["", f"### `{tool.name}` ({'write' if tool.writes else 'read'})", "", tool.description + feature_note]
        lines += ["", "| Parameter | Values | Meaning |", "|---|---|---|"] * bool(tool.schema["properties"])
        for name, schema in tool.schema["properties"].items():
            required = " (required)" * (name in tool.schema.get("required", ()))
            default = f" Default: {schema['default']}." if schema.get("default") else ""
            description = escape_cell(schema.get("description", "") + default).strip()
            lines.append(f"| `{name}`{required} | {describe_values(schema)} | {description} |")
    lines += ["", "## Prompts", "", "| Name | Arguments | Gives |", "|---|---|---|"]
    lines += [
        f"| `{prompt.name}` | {', '.join(prompt.arguments)} | {prompt.description} |"
        for prompt in KosmosBackend.prompts
    ]
    return "\n".join(lines) + "\n"


def render_option_table(parser, excluded_destinations=()):
    rows = []
    for action in parser._actions:
        if (
            action.option_strings
            and action.help != argparse.SUPPRESS
            and action.dest not in ("help", *excluded_destinations)
        ):
            value = (
                "" if action.nargs == 0 else f" {action.metavar or '|'.join(action.choices or [action.dest.upper()])}"
            )
            rows.append(f"| `{escape_cell(action.option_strings[0] + value)}` | {action.help or ''} |")
    return ["", "| Option | Meaning |", "|---|---|", *rows] if rows else []


def render_command_reference():
    parser = build_parser()
    lines = ["", "## `casekey`", "", parser.description, *render_option_table(parser)]
    (commands,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        positionals = [
            (f"[{placeholder}]" if action.nargs == "?" else placeholder)
            for action in command._actions
            if not action.option_strings and (placeholder := action.metavar or "|".join(action.choices))
        ]
        lines += ["", f"## `{' '.join(['casekey', name, *positionals])}`", "", command.description]
        lines += render_option_table(command, excluded_destinations=("home", "claude_config"))
    return "\n".join(lines) + "\n"


RENDERERS_BY_PAGE = {"tools.md": render_tool_reference, "commands.md": render_command_reference}


def render_page(page):
    return (DOCS / page).read_text(encoding="utf-8").partition(MARKER)[0] + MARKER + RENDERERS_BY_PAGE[page]()


@pytest.mark.parametrize("page", RENDERERS_BY_PAGE)
def test_generated_reference_is_up_to_date(page):
    assert (DOCS / page).read_text(encoding="utf-8") == render_page(page), __doc__


if __name__ == "__main__":
    for page in RENDERERS_BY_PAGE:
        (DOCS / page).write_text(render_page(page), encoding="utf-8", newline="\n")
