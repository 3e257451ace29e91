"""All tokens and addresses here are invented."""

import json
import re
import textwrap
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.core.errors import InvalidInputError
from desktop.services import paste
from desktop.services.interface.paste_patterns import PastePatterns, TokenFormat
from desktop.services.obscura.service import ObscuraService
from desktop.services.paste import MAX_PASTE_LENGTH, PastedConnection, parse_companion, parse_config_entry, parse_paste
from desktop.services.registry import SERVICES
from tests.support.callers import run_casekey

TOKEN = "-q7xT0b9Lm--pR2sV6wY8aC1dE3fG5hJ0kQ_uAiOoPz"
OTHER_TOKEN = "Bq7xT0b9LmN4pR2sV6wY8aC1dE3fG5hJ0kQ_uAiOoP1"
KEY = "obs_4f9a7c21d0e8b6a3.5f1c"
FOREIGN_SECRET = "F0reignSecretF0reignSecretF0reignSecret1234"
URL, DMS = "https://kosmos.example.com", "https://dms.example.com"
ENDPOINT = f"{DMS}/api/v1/mcp"
KOSMOS, OBSCURA = PastedConnection("kosmos", URL, TOKEN), PastedConnection("obscura", DMS, KEY)

FOREIGN_ENTRIES = {
    "notes": {"command": "x", "args": ["O’Brien’s “files” {"], "env": {"MY_KOSMOS_TOKEN": FOREIGN_SECRET}},
    "crm": {"url": "https://crm.example.com/mcp", "headers": {"Authorization": f"Bearer {FOREIGN_SECRET}"}},
}
URL_ENTRY = {"type": "http", "url": ENDPOINT, "headers": {"Authorization": f"Bearer {KEY}"}}
BRIDGE = {
    "command": "npx",
    "args": ["-y", "mcp-remote", ENDPOINT, "--header", f"Authorization: Bearer {KEY}"],
}
COMMAND = f'claude mcp add --transport http obscura {ENDPOINT} --header "Authorization: Bearer {KEY}"'
seeded_settings = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def build_script_entry(token=TOKEN, url=URL):
    arguments = ["run", "--script", "/path/to/kosmos_notes_mcp.py"]
    return {"command": "uv", "args": arguments, "env": {"KOSMOS_URL": url, "KOSMOS_TOKEN": token}}


def build_bridge_entry(header, **env):
    return BRIDGE | {"args": [*BRIDGE["args"][:-1], header], "env": env}


def format_config(**servers):
    return json.dumps({"mcpServers": servers}, indent=2, ensure_ascii=False)


def build_command_entry(*command_line, **env):
    return {"command": command_line[0], "args": list(command_line[1:]), "env": env}


REMOTE = f"npx -y mcp-remote@latest {ENDPOINT} --header"
PROXY = f"uvx mcp-proxy --transport streamablehttp {ENDPOINT}"
GATEWAY = f"npx -y supergateway --streamableHttp {ENDPOINT}"
WRAPPED_ENTRIES = [
    (build_command_entry("sh", "-c", f'{REMOTE} "Authorization:Bearer {KEY}"'), OBSCURA),
    (
        build_command_entry("/bin/bash", "-lc", f"source ~/.nvm/nvm.sh && exec {REMOTE} 'Authorization: Bearer {KEY}'"),
        OBSCURA,
    ),
    (build_command_entry("zsh", "-c", f'{REMOTE} "Authorization: Bearer $KEY2" 2>/tmp/log', KEY2=KEY), OBSCURA),
    (build_command_entry("sh", "-c", f'export K={KEY}; {REMOTE} "Authorization: Bearer ${{K}}"'), OBSCURA),
    (
        build_command_entry(
            "sh", "-c", 'npx mcp-remote "$U" --header "$H"', U=ENDPOINT, H=f"Authorization: Bearer {KEY}"
        ),
        OBSCURA,
    ),
    (build_command_entry("sh", "-c", rf"{REMOTE} Authorization:Bearer\ {KEY}"), OBSCURA),
    (build_command_entry("wsl", "sh", "-c", rf'bash -lc "{REMOTE} \"Authorization: Bearer {KEY}\""'), OBSCURA),
    (build_command_entry("cmd", "/c", *REMOTE.split(), f'"Authorization: Bearer {KEY}"'), OBSCURA),
    (
        build_command_entry(
            "cmd", "/c", rf'"C:\Program Files\nodejs\npx.cmd"{REMOTE[3:]} "Authorization: Bearer {KEY}"'
        ),
        OBSCURA,
    ),
    (build_command_entry("cmd.exe", "/c", f"set AUTH=Bearer {KEY}&& {REMOTE} Authorization:%AUTH%"), OBSCURA),
    (
        build_command_entry("powershell", "-Command", f"$env:K = '{KEY}'; {REMOTE} \"Authorization: Bearer $env:K\""),
        OBSCURA,
    ),
    (build_command_entry("env", f"AUTH=Bearer {KEY}", *REMOTE.split(), "Authorization:${AUTH}"), OBSCURA),
    (build_command_entry(f'{REMOTE} "Authorization: Bearer {KEY}"'), OBSCURA),
    (build_command_entry("npx", "--registry", "https://npm.example.com", *BRIDGE["args"]), OBSCURA),
    (build_command_entry(*PROXY.split(), "--headers", "Authorization", f"Bearer {KEY}"), OBSCURA),
    (build_command_entry("mcp-proxy", "-H", "X-Team", "a", "-H", "Authorization", f"Bearer {KEY}", ENDPOINT), OBSCURA),
    (build_command_entry(*PROXY.split(), API_ACCESS_TOKEN=KEY), OBSCURA),
    (build_command_entry("sh", "-c", f"API_ACCESS_TOKEN={KEY} {PROXY}"), OBSCURA),
    (
        build_command_entry("docker", "run", "-i", "-e", f"API_ACCESS_TOKEN={KEY}", "example/mcp-proxy:v1", ENDPOINT),
        OBSCURA,
    ),
    (build_command_entry(*GATEWAY.split(), "--oauth2Bearer", KEY), OBSCURA),
    (build_command_entry(*GATEWAY.split(), "--header", f"Authorization: Bearer {KEY}"), OBSCURA),
    (build_command_entry("npx", "supergateway", f"--streamableHttp={ENDPOINT}", f"--oauth2Bearer={KEY}"), OBSCURA),
    ({"httpUrl": ENDPOINT, "headers": URL_ENTRY["headers"]}, OBSCURA),
    (
        build_command_entry("env", f"KOSMOS_URL={URL}", f"KOSMOS_TOKEN={TOKEN}", "uv", "run", "kosmos_notes_mcp.py"),
        KOSMOS,
    ),
    (build_command_entry("sh", "-c", f'KOSMOS_URL="{URL}" KOSMOS_TOKEN="{TOKEN}" uv run kosmos_notes_mcp.py'), KOSMOS),
    (
        build_command_entry("cmd", "/c", f'set "KOSMOS_TOKEN={TOKEN}" && uv run kosmos_notes_mcp.py', KOSMOS_URL=URL),
        KOSMOS,
    ),
    # Another command's secret is not Obscura's.
    (
        build_command_entry(
            "sh", "-c", f'curl {URL} -H "Authorization: Bearer {FOREIGN_SECRET}" && npx mcp-remote {ENDPOINT}'
        ),
        PastedConnection("obscura", DMS),
    ),
    (
        build_command_entry("npx", "mcp-remote", ENDPOINT, API_ACCESS_TOKEN=FOREIGN_SECRET),
        PastedConnection("obscura", DMS),
    ),
]
BLOCK = format_config(kosmos=build_script_entry())
PASTE_CASES = [
    (BLOCK, KOSMOS),
    (BLOCK[1:-1], KOSMOS),
    (BLOCK.rstrip("} \n"), KOSMOS),
    (format_config(**FOREIGN_ENTRIES, kosmos=build_script_entry(url="http://kosmos.example.com")), KOSMOS),
    (format_config(kosmos=build_script_entry(), copy=build_script_entry(), other=URL_ENTRY), KOSMOS),
    (f"KOSMOS_URL={URL}\nKOSMOS_TOKEN={TOKEN}\nGITHUB_TOKEN={FOREIGN_SECRET}", KOSMOS),
    (f"# KOSMOS_TOKEN={OTHER_TOKEN}\nexport KOSMOS_URL='{URL}'\n$env:KOSMOS_TOKEN = \"{TOKEN}\"", KOSMOS),
    (f'set "KOSMOS_URL={URL}"\nset "KOSMOS_TOKEN={TOKEN}"', KOSMOS),
    (format_config(obscura=URL_ENTRY, **FOREIGN_ENTRIES), OBSCURA),
    (format_config(**FOREIGN_ENTRIES, obscura=BRIDGE)[1:-1], OBSCURA),
    (format_config(obscura=URL_ENTRY).replace('"\n', '",\n'), OBSCURA),
    (json.dumps(URL_ENTRY), OBSCURA),
    (json.dumps(URL_ENTRY)[1:-1], OBSCURA),
    (format_config(docs=build_bridge_entry("Authorization:${AUTH}", AUTH=f"Bearer {KEY}")), OBSCURA),
    (format_config(docs=build_bridge_entry("Authorization: Bearer ${OBSCURA_KEY}", OBSCURA_KEY=KEY)), OBSCURA),
    (COMMAND, OBSCURA),
    (COMMAND.replace(" --header", " \\\n  -H"), OBSCURA),
    (f"{COMMAND}\n{format_config(obscura=BRIDGE)}", OBSCURA),
    *[(format_config(**FOREIGN_ENTRIES, old=entry), expected) for entry, expected in WRAPPED_ENTRIES],
    (rf'sh -c "{REMOTE} \"Authorization:Bearer {KEY}\""', OBSCURA),
    (f'{PROXY} --headers Authorization "Bearer {KEY}"', OBSCURA),
    (f"API_ACCESS_TOKEN={KEY} {PROXY}", OBSCURA),
    (f"claude mcp add obscura -e API_ACCESS_TOKEN={KEY} -- {PROXY}", OBSCURA),
    (f"{GATEWAY} --oauth2Bearer {KEY}", OBSCURA),
    (f'{GATEWAY} --oauth2Bearer "{KEY}"', OBSCURA),
    (
        f'claude mcp add crm https://crm.example.com/mcp -H "Authorization: Bearer {OTHER_TOKEN}"\n{COMMAND}',
        OBSCURA,
    ),
    (f"claude mcp add-json obscura '{json.dumps(URL_ENTRY)}'", OBSCURA),
    (f"OBSCURA_URL={DMS}\nOBSCURA_API_KEY={KEY}", OBSCURA),
    (f"{ENDPOINT}\nAuthorization: Bearer {KEY}", OBSCURA),
    (format_config(**FOREIGN_ENTRIES, obscura={"url": ENDPOINT}), PastedConnection("obscura", DMS)),
    (ENDPOINT, PastedConnection("obscura", DMS)),
    (f"{URL}/mcp", PastedConnection("kosmos", URL, sign_in=True)),
    (format_config(**FOREIGN_ENTRIES, kosmos={"url": f"{DMS}/mcp/"}), PastedConnection("kosmos", DMS, sign_in=True)),
    (f"claude mcp add --transport http kosmos {DMS}/mcp", PastedConnection("kosmos", DMS, sign_in=True)),
    (f"{URL}/mcp {TOKEN}", KOSMOS),
    (f"{URL}/settings/claude/\n{TOKEN}", KOSMOS),
    (TOKEN, PastedConnection(token=TOKEN)),
    (f'Token: "{TOKEN}".', PastedConnection(token=TOKEN)),
    (KEY, PastedConnection(token=KEY)),
    (f"{TOKEN} KOSMOS.EXAMPLE.COM", PastedConnection(None, URL, TOKEN)),
    (f"{URL}/matters/7/", PastedConnection(url=URL)),
    (f"[{URL}]({URL})", PastedConnection(url=URL)),
    (f"{URL}<{URL}/>", PastedConnection(url=URL)),
    ("http://[::1]:8000", PastedConnection(url="http://[::1]:8000")),
]
TRANSFORMATIONS = {
    "none": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
    "curly": lambda text: re.sub(r'"([^"]*)"', r"“\1”", text),
    "spaces": lambda text: text.replace(" ", "\u00a0").replace("x", "x\u200b"),
    "fence": lambda text: f"```json\n{text}\n```",
    "reply": lambda text: textwrap.indent(text, "> > "),
    "em dash": lambda text: text.replace("--", "—"),
    "en dash": lambda text: text.replace(" --", " –").replace("-q7", "–q7"),
    "colours": lambda text: re.sub(r"\w+", "\x1b[1;32m\\g<0>\x1b[0m", text),
    "double spacing": lambda text: text.replace("\n", "\n\n"),
}


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
def test_every_format_is_parsed_after_transformation(transformation):
    for text, expected in PASTE_CASES:
        assert parse_paste(TRANSFORMATIONS[transformation](text)) == expected, text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (json.dumps({"kosmos": build_script_entry()}), KOSMOS),
        (json.dumps({"obscura": BRIDGE}), OBSCURA),
        (COMMAND, OBSCURA),
    ],
)
def test_line_break_is_tolerated_at_any_index(text, expected):
    for split_index in range(len(text)):
        assert parse_paste(f"> {text[:split_index]}\n> {text[split_index:]}") == expected, split_index


@pytest.mark.parametrize(("entry", "expected"), WRAPPED_ENTRIES)
def test_entry_is_parsed_through_its_shell_or_bridge(entry, expected):
    assert parse_config_entry(entry) == expected
    assert parse_paste(json.dumps({"old": entry}, separators=(",", ":"))) == expected


@pytest.mark.parametrize("command", [f'{REMOTE} "Authorization:Bearer {KEY}"', f"API_ACCESS_TOKEN={KEY} {PROXY}"])
def test_a_wrapped_entry_is_taken_over(command, home, claude_file, practice):
    key = practice.obscura.issue_key("paralegal")
    entry = build_command_entry("sh", "-c", command.replace(DMS, practice.obscura.url).replace(KEY, key))
    claude_file.parent.mkdir(parents=True, exist_ok=True)
    claude_file.write_text(format_config(documents=entry), encoding="utf-8")
    code, output, errors = run_casekey(home, "connect", "obscura", "--take-over")
    assert code == 0, errors
    assert key not in claude_file.read_text(encoding="utf-8") + output + errors


@pytest.mark.parametrize("slash", ["", "/"])
def test_an_endpoint_under_a_sub_path_keeps_it_in_every_form(slash):
    path = "/Firm/dms/api/v1/mcp"
    cases = [*PASTE_CASES, (f"OBSCURA_URL={ENDPOINT}\nOBSCURA_KEY={KEY}", OBSCURA)]
    for text, expected in cases:
        if ENDPOINT in text and expected.kind == "obscura":
            assert parse_paste(text.replace(ENDPOINT, DMS + path + slash)) == replace(expected, path=path), text
            assert parse_paste(text.replace(ENDPOINT, ENDPOINT + slash)) == expected, text
    assert parse_config_entry(URL_ENTRY | {"url": DMS + path + slash}) == replace(OBSCURA, path=path)


def test_a_token_broken_over_two_lines_is_rejoined():
    wrapped_token = f"{TOKEN[:30]}\n{TOKEN[30:]}"
    assert parse_paste(wrapped_token).token == parse_paste(f"KOSMOS_TOKEN={wrapped_token}").token == TOKEN


def test_config_block_is_parsed_inside_a_message():
    for block, expected in ((BLOCK[1:-1], KOSMOS), (format_config(obscura=BRIDGE), OBSCURA), (COMMAND, OBSCURA)):
        assert parse_paste(f"Hi, it's the 3\" one:\n{block}\n\nThanks\nhttps://www.example.com") == expected


def test_a_link_in_a_signature_is_not_the_address():
    message = f"Hello, your token is {TOKEN}.\nRegards, IT\nhttps://www.example.com"
    assert parse_paste(message) == PastedConnection(token=TOKEN)
    assert parse_paste(f"The address is {DMS}. {message}") == PastedConnection(None, DMS, TOKEN)


def test_kind_selects_one_service_and_ignores_errors_in_the_other():
    both = format_config(kosmos=build_script_entry(), obscura=URL_ENTRY)
    assert (parse_paste(both, kind="kosmos"), parse_paste(both, kind="obscura")) == (KOSMOS, OBSCURA)
    assert (
        parse_paste(format_config(kosmos=build_script_entry("<token>"), obscura=URL_ENTRY), kind="obscura") == OBSCURA
    )
    assert parse_paste(TOKEN, kind="kosmos") == PastedConnection("kosmos", token=TOKEN)
    with pytest.raises(InvalidInputError, match="for Obscura, not for Kosmos"):
        parse_paste(COMMAND, kind="kosmos")
    with pytest.raises(InvalidInputError, match="40 of its 43"):
        parse_paste(TOKEN[:40], kind="kosmos")


INVALID_PASTES = [
    (" \n\u200b", "Nothing was pasted"),
    ("hello there", "not a token"),
    ("x" * (MAX_PASTE_LENGTH + 1), "200,000"),
    ('{"a":' * 5_000, "too damaged"),
    (format_config(**FOREIGN_ENTRIES), "no complete set-up"),
    (f"{URL}\nGITHUB_TOKEN = {FOREIGN_SECRET}", "no complete set-up"),
    (format_config(kosmos=build_script_entry(), obscura=URL_ENTRY), "both Kosmos and Obscura"),
    (format_config(a=build_script_entry(), b=build_script_entry(url=DMS)), "more than one Kosmos set-up"),
    (BLOCK + format_config(kosmos=build_script_entry(OTHER_TOKEN)), "more than one Kosmos token"),
    (format_config(a={"env": {"KOSMOS_URL": URL}}, b={"env": {"KOSMOS_TOKEN": TOKEN}}), "more than one"),
    (f"KOSMOS_TOKEN={TOKEN}\nKOSMOS_TOKEN={OTHER_TOKEN}", "more than one Kosmos token"),
    (COMMAND + "\n" + COMMAND.replace(KEY, OTHER_TOKEN), "more than one Obscura token"),
    (
        f'claude mcp add obscura {ENDPOINT}\nhttp "Authorization: Bearer {OTHER_TOKEN}" {URL}',
        "more than one address",
    ),
    (f"{TOKEN} {OTHER_TOKEN}", "more than one token"),
    (f"{KEY}\n9f2c", "in pieces"),
    (f"{URL} {DMS} {TOKEN}", "more than one address"),
    (BLOCK[: BLOCK.index(TOKEN) + 20], "cut short"),
    (BLOCK[: BLOCK.index(URL) + 20], "cut short"),
    (COMMAND[:-5], "cut short"),
    (TOKEN[:25] + "…", "cut short"),
    (format_config(kosmos=build_script_entry("")), "empty"),
    (f"KOSMOS_TOKEN=\nKOSMOS_URL={URL}", "empty"),
    (format_config(kosmos=build_script_entry("<43 characters>")), "placeholder"),
    (format_config(kosmos=build_script_entry(url="https://<host>")), "only an example"),
    (format_config(obscura=build_bridge_entry("Authorization: Bearer ${UNSET}")), "placeholder"),
    *[(COMMAND.replace(KEY, fake), "placeholder") for fake in ("YOUR_API_KEY", "<key>", "$KEY", "obs_****")],
    ("<your token>", "placeholder"),
    (
        format_config(obscura=build_command_entry("sh", "-c", f'{REMOTE} "Authorization: Bearer $(cat key)"')),
        "placeholder",
    ),
    (COMMAND + "\n" + COMMAND.replace("/api", "/dms/api"), "more than one Obscura set-up"),
    ("•" * 43, "placeholder"),
    (format_config(kosmos=build_script_entry(TOKEN[:-1] + "é")), "no token can have"),
    (format_config(kosmos=build_script_entry(TOKEN + "\r\nX: y")), "no token can have"),
    (format_config(kosmos=build_script_entry(TOKEN * 2)), "not a Kosmos token"),
    ("k1" * 3_000, "longer than"),
]


@pytest.mark.parametrize(("text", "cause"), INVALID_PASTES, ids=[cause for _, cause in INVALID_PASTES])
def test_errors_name_the_cause(text, cause):
    with pytest.raises(InvalidInputError, match=cause) as exception_info:
        parse_paste(text)
    assert "settings" not in str(exception_info.value)  # today's Kosmos shows no token there


def test_the_token_is_not_in_the_repr():
    assert TOKEN not in repr(KOSMOS)


@seeded_settings
@given(st.from_regex(r"[A-Za-z0-9_-]{43}", fullmatch=True))
def test_any_token_that_kosmos_can_issue_is_read_unchanged(token):
    for text in (token, f"{URL} {token}", format_config(kosmos=build_script_entry(token)), f"KOSMOS_TOKEN={token}"):
        assert parse_paste(text).token == token


@st.composite
def corrupted_pastes(draw):
    text = draw(st.sampled_from([text for text, _ in PASTE_CASES]))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        filler = draw(st.text(max_size=3) | st.sampled_from([*"\"'{}[]<>:,\\\n\ud800", "://"]))
        text = text[:start] + filler + text[start + draw(st.integers(0, 30)) :]
    return text


@seeded_settings
@given(corrupted_pastes() | st.text(), st.sampled_from([None, "kosmos", "obscura"]))
def test_any_input_gives_a_valid_result_or_an_error_without_secrets(text, kind):
    try:
        pasted = parse_paste(text, kind)
    except InvalidInputError as error:
        error_text = f"{error} {error.details}"
        assert not any(secret[5:13] in error_text for secret in (TOKEN, KEY, FOREIGN_SECRET))
    else:
        assert pasted.url or pasted.token
        assert pasted.token is None or re.fullmatch(r"[!-~]+", pasted.token)


def test_existing_entries_are_parsed_for_take_over():
    assert parse_config_entry(build_script_entry()) == KOSMOS
    assert parse_config_entry(URL_ENTRY) == parse_config_entry(BRIDGE) == OBSCURA
    assert parse_config_entry(build_script_entry("<token>")) == PastedConnection("kosmos", URL)
    assert parse_config_entry(build_script_entry() | {"args": ["serve", "--from-env"]}) is None
    assert [parse_config_entry(entry) for entry in FOREIGN_ENTRIES.values()] == [None, None]


@pytest.mark.parametrize("path", ["/rpc/v2", "/mcp"])
def test_a_third_service_is_recognised_by_its_patterns_alone(path, monkeypatch):
    class Docket(ObscuraService):
        kind, label = "docket", "Docket"
        paste = PastePatterns(
            "DOCKET_HOST", ("DOCKET_PASS",), True, path, pages=("/me/keys",), token_format=TokenFormat(12, r"dk_\w{9}")
        )

    monkeypatch.setitem(SERVICES, "docket", Docket())
    url, key = "https://docket.example.com", "dk_4f9a7c21d"
    entries = [
        build_command_entry("x", DOCKET_HOST=url, DOCKET_PASS=key),
        build_command_entry("mcp-proxy", url + path, API_ACCESS_TOKEN=key),
    ]
    texts = [
        *(format_config(old=entry) for entry in entries),
        f"DOCKET_HOST={url}\nDOCKET_PASS={key[:5]}\n{key[5:]}",
        f'npx mcp-remote {url}{path} --header "Authorization: Bearer {key}"',
        f"Your Docket key is {key}, from {url}/me/keys",
    ]
    assert {*map(parse_paste, texts), *map(parse_config_entry, entries)} == {PastedConnection("docket", url, key)}
    with pytest.raises(InvalidInputError, match="11 of its 12"):
        parse_paste(key[:-1], "docket")
    with pytest.raises(InvalidInputError, match="for Kosmos, not for Docket"):
        parse_paste(BLOCK, "docket")
    assert [parse_paste(text) for text, _ in PASTE_CASES] == [expected for _, expected in PASTE_CASES]


def test_parser_source_names_no_service():
    source = "".join(file.read_text("utf-8") for file in Path(paste.__file__).parent.glob("*.py"))
    assert [kind for kind in SERVICES if kind in source.lower()] == []


NAMES = st.sampled_from(["env", "args", "url", "headers", "Authorization", "KOSMOS_URL", "KOSMOS_TOKEN"])
LEAVES = st.none() | st.integers() | st.text(max_size=4) | st.sampled_from([ENDPOINT, TOKEN])


@seeded_settings
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner), max_leaves=8))
def test_arbitrary_entry_does_not_raise(entry):
    assert isinstance(parse_config_entry(entry), PastedConnection | None)


def write_companion(directory, content, name="config.json"):
    path = directory / "kosmos-companion.oxt"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return path


def test_companion_archive_is_parsed(tmp_path):
    content = json.dumps({"server": "http://kosmos.example.com", "token": TOKEN, "version": "1"})
    assert parse_companion(write_companion(tmp_path, content)) == KOSMOS
    assert parse_companion(write_companion(tmp_path, content, "python/config.json")) == KOSMOS
    assert parse_companion(write_companion(tmp_path, json.dumps({"server": "", "token": TOKEN}))).url is None


@pytest.mark.parametrize("content", ["[]", "{", '{"token": 1}', "[" * 50_000, " " * 10**6 + "{}"], ids=len)
def test_other_zip_files_are_not_the_companion(tmp_path, content):
    with pytest.raises(InvalidInputError, match="not Kosmos's LibreOffice companion"):
        parse_companion(write_companion(tmp_path, content))


def test_a_missing_or_damaged_companion_never_gives_a_wrong_token(tmp_path):
    with pytest.raises(InvalidInputError, match="cannot be read"):
        parse_companion(tmp_path / "missing.oxt")
    path = write_companion(tmp_path, json.dumps({"server": URL, "token": TOKEN}))
    archive_bytes, results = path.read_bytes(), set()
    for index in range(len(archive_bytes)):
        path.write_bytes(archive_bytes[:index] + bytes([archive_bytes[index] ^ 0xFF]) + archive_bytes[index + 1 :])
        try:
            results.add(parse_companion(path))
        except InvalidInputError:
            results.add("refused")
    assert results == {KOSMOS, "refused"}
