import base64
import random

import pytest

from desktop.services.mcp_client.results import (
    RemoteToolResult,
    parse_tool_page,
    parse_tool_result,
    remove_encoded_files,
)

TEXT_CONTENT = {"type": "text", "text": "words"}
IMAGE_CONTENT = {"type": "image", "data": "Ynl0ZXM=", "mimeType": "image/png"}


def format_omission_notice(label):
    return f"[{label} was left out: Casekey passes on text only.]"


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (
            {"content": [TEXT_CONTENT, IMAGE_CONTENT, TEXT_CONTENT]},
            f"words\n{format_omission_notice('An image')}\nwords",
        ),
        ({"content": [{"type": "audio", "data": "Ynl0ZXM="}]}, format_omission_notice("A recording")),
        (
            {"content": [{"type": "resource", "resource": {"uri": "a:b", "blob": "Ynl0ZXM="}}]},
            format_omission_notice("A file"),
        ),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "kept"}}]}, "kept"),
        (
            {"content": [{"type": "resource_link", "uri": "a:b", "name": "Lease", "description": "Signed"}]},
            "Link: Lease | a:b | Signed",
        ),
        ({"content": [{"type": "resource_link", "uri": "data:;base64,Ynl0ZXM=", "name": "Scan"}]}, "Link: Scan"),
        ({"content": [{"type": "hologram", "data": "Ynl0ZXM="}]}, format_omission_notice("A file")),
        ({"content": [TEXT_CONTENT], "structuredContent": {"a": 1}}, 'words\n{"a":1}'),
        ({"content": [{"type": "text", "text": '{ "a": 1 }'}], "structuredContent": {"a": 1}}, '{ "a": 1 }'),
        ({"content": [TEXT_CONTENT], "structuredContent": {"result": "words"}}, "words"),
        (
            {"content": [IMAGE_CONTENT], "structuredContent": {"a": "é"}},
            f'{format_omission_notice("An image")}\n{{"a":"é"}}',
        ),
        ({"structuredContent": {"a": 1}}, '{"a":1}'),
        ({"content": None}, ""),
    ],
)
def test_only_text_is_kept(result, text):
    assert parse_tool_result(result) == RemoteToolResult(text, is_error=False)


def test_error_flag_is_preserved():
    assert parse_tool_result({"content": [TEXT_CONTENT], "isError": True}) == RemoteToolResult("words", is_error=True)


def test_null_schema_fields_are_accepted_but_a_name_is_required():
    tool = {"name": "a", "inputSchema": {"properties": None, "required": None}}
    assert parse_tool_page({"tools": [tool]}).tools == [tool]
    with pytest.raises(ValueError, match="no name"):
        parse_tool_page({"tools": [{"inputSchema": {}}]})


@pytest.mark.parametrize("line_end", ["\n", "\\n"])
@pytest.mark.parametrize(
    "path",
    [
        "Clients/Alder/Discovery/Production2026/ALD001/RoofInspectionReportVolume{}",
        "CLIENTS/ALDER/DISCOVERY/PRODUCTION2026/ALD001/ROOF_INSPECTION/REPORTS/Vol{}",
        "Prod/ALD0000101-ALD0000188/ALD0000189-ALD0000240/ALD0000241/Img/0000{}",
    ],
)
def test_list_of_long_paths_is_not_treated_as_a_file(path, line_end):
    text = line_end.join(path.format(number) for number in range(5))
    assert remove_encoded_files(text) == text


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_base64_files_are_removed_in_every_encoding(encode):
    rng = random.Random(1)
    files = [rng.randbytes(rng.randrange(250, 900)) for _ in range(300)]
    files += [b"The tenant is not permitted to sublet. " * 20, b"II*\0\x08\0\xd3\x4d\x34" + bytes(900)]
    for file in files:
        assert format_omission_notice("Encoded data") in remove_encoded_files(encode(file).decode())
