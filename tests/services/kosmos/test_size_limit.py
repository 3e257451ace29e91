"""Each result fits the calling host's size limit, and its markers page through the whole text once."""

import re

import pytest

from desktop.services.interface.call import Caller

HOSTS = ["claude-ai", "codex-mcp-client", "gemini-cli-mcp-client", "unheard-of"]
WIDE = "契約書😀é"


def iter_pages(call, tool, **arguments):
    offset = 0
    while offset is not None:
        text = call(tool, offset=offset, **arguments)
        assert call.caller.room.measure_text(text) <= call.caller.room.limit
        assert "cannot take all" not in text  # the dispatcher's fallback truncation, which loses the remainder
        yield text
        offset = more[1] if (more := re.search(r"offset=(\d+)\.\]$", text)) else None


@pytest.mark.parametrize("host", HOSTS)
def test_every_chunk_is_delivered_once(both_routes, data, host):
    both_routes.caller = Caller("test", host=host)
    matter = data.add_matter(WIDE * 50).id
    pieces = [f"{WIDE * 4}{number:04};" for number in range(1590)]
    text = "".join(pieces)
    document = data.add_document(matter, WIDE * 50, text).id
    data.add_email(matter, WIDE, text, thread_id="t")
    conversation = data.add_conversation(matter, WIDE * 9, [("User", text)]).id
    data.add_fact(matter, text)
    for tool, arguments in (
        ("read_document", {"document_id": document}),
        ("read_email_thread", {"matter_id": matter, "thread_id": "t"}),
        ("read_conversation", {"matter_id": matter, "conversation_id": conversation}),
        ("read_matter", {"matter_id": matter, "section": "timeline"}),
    ):
        pages = iter_pages(both_routes, tool, **arguments)
        bodies = (re.sub(r"^\[(doc|conv):.*\n\n|\n\n\[(Cut|End): .*$", "", page) for page in pages)
        joined = "".join(bodies)
        assert text in joined or (both_routes.is_signed_in and tool == "read_conversation" and text[:39_000] in joined)
        assert joined.count("0007;") == 1


@pytest.mark.parametrize("host", HOSTS)
def test_occurrences_and_brief_fit_the_size_limit(call, data, host):
    call.caller = Caller("test", host=host)
    document = data.add_document(1, WIDE * 50, " ".join(f"{WIDE * 60} needle {number};" for number in range(60))).id
    search_text = "".join(iter_pages(call, "find_in_document", document_id=document, query="needle"))
    assert re.findall(r"«needle» (\d+)", search_text) == [str(number) for number in range(60)]
    data.matters[1].description = WIDE * 9000
    for number in range(200):
        data.add_fact(1, f"{number} {WIDE * 29}")
        data.add_witness(1, f"{number} {WIDE * 29}")
    brief = call("matter_brief", matter_id=1)
    assert call.caller.room.measure_text(brief) <= call.caller.room.limit
    assert re.search(r'section="timeline" and offset=\d+\.\]$', brief)
