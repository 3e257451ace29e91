"""Fuzzed fleet reports: random mutations of the two file formats that a user can write to the share."""

import json
import os
import re
import sys
import time
from contextlib import suppress

from desktop.core.state.fleet import files
from tests.support.fleet import make_connection_state, write_computer_report

TEXTS = [
    "<script>alert(1)</script><img src=x>",
    '=HYPERLINK("x")',
    " +1;@SUM(A1)",
    '\t-2","=3',
    "\x1b[2J\x1b]0;title\x07\x9b31m",
    "\u202egnp\u2066\u2028",
    "a\0b\x1f\x7f\r\n",
    "\ud800",
    "{user} {0} $matter %s",
    "x" * 5_000,
    "",
    "blocked_matters added 1, retention_days ² (was 1), writes {x}",
    "doc:<script>",
    "https://elsewhere.example",
    *("rules", "policy", "recover", "add_fact", "denied", "done", "sending", "ana", "Kosmos"),
]
NUMBERS = ["0", "-1", "1e308", "1e999", "-0.0", "NaN", "31999999999", "9" * 19, "9" * 4_000, "9" * 5_000, "0.5"]
JSON_STRUCTURES = ["null", "true", "{}", "[]", "[" * 900 + "]" * 900, "[" * 100_000, str(list(range(20_000)))]
_VALUE = re.compile(r'(?<=[:\[,])(?:"(?:[^"\\]|\\.)*"(?!:)|[-\d.]+|true|false|null)')


def write_fuzzed_report(share, number, rng):
    limits = {"writes": "ask", "tools_off": ["add_task"], "sections_off": ["trust"], "blocked_documents": [7]}
    kinds = [{}, {"outcome": "denied"}, {"outcome": "approved"}, {"action": "rules", "outcome": "done"}]
    timestamp = rng.choice([time.time(), time.time(), 1.0, time.time() + 86_400, 3.2e10])
    rows = [rng.choice(kinds) | {"time": timestamp} for _ in range(rng.choice([4, 4, 4, 600]))]
    state = {"bypasses": ["old"], "problem": "", "policy_error": "", "retention_days": 30}
    directory = write_computer_report(
        share, f"mal{number}", rows=rows, connections=[make_connection_state(limits=limits)], **state
    )
    for file in sorted(directory.iterdir()):
        file.write_bytes(_mutate_json(file.read_text(encoding="utf-8"), rng))
        if rng.random() < 0.15:
            _replace_file(file, rng)
    if rng.random() < 0.4:
        text = rng.choice(TEXTS)[:40].replace("/", "").replace("@", "").replace("\ud800", "\udcff")
        with suppress(OSError, ValueError):  # not every system takes every name
            directory.rename(directory.with_name(f"{number}{text}@%1B%00%FF{text}.0123abcd"))


def _mutate_json(text, rng):
    """Return `text` as bytes with random mutations. Most values keep their type, so that they pass the decoder."""
    for _ in range(rng.randint(1, 6)):
        if not (values := list(_VALUE.finditer(text[:3_000]))):
            break
        match = rng.choice(values)
        if rng.random() < 0.05:
            value = rng.choice(JSON_STRUCTURES)
        elif match[0].startswith('"'):
            value = json.dumps(rng.choice(TEXTS), ensure_ascii=rng.random() < 0.5)
        else:
            value = rng.choice(NUMBERS)
        text = text[: match.start()] + value + text[match.end() :]
    content = text.encode(errors="surrogatepass")
    if rng.random() < 0.2:
        index = rng.randrange(len(content))
        content = content[:index] + rng.randbytes(rng.randrange(3)) + content[index + rng.randrange(200) :]
    return content


def _replace_file(file, rng):
    kind = rng.choice(["hollow", "folder", *(["pipe", "link", "loop"] if sys.platform != "win32" else [])])
    if kind == "hollow":
        os.truncate(file, files.MAX_ROWS_BYTES)
        return
    file.unlink()
    if kind == "folder":
        file.mkdir()
    elif kind == "pipe":
        os.mkfifo(file)
    else:
        file.symlink_to(file if kind == "loop" else min(file.parent.parent.glob("*/*.json*"), default=file))
