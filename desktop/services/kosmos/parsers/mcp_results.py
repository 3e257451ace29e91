"""What Kosmos's MCP server wraps around a result: the truncation notice, a refusal's status, and headings."""

import re

from desktop.services.kosmos.models import Document, Invoice, Text

MAX_RESULT_LENGTH = 40_000


def parse_result(text: str) -> Text:
    """Return `text` without the notice that Kosmos truncated it."""
    notice_pattern = re.compile(r"(?i)\n\n\[truncated at [\d,]+ characters[^\n]{0,60}\]\s*$")
    notice = notice_pattern.search(text, MAX_RESULT_LENGTH)
    return Text(text=text[: notice.start()], cut_at_source=True) if notice else Text(text=text)


def parse_refusal(text: str) -> tuple[int | None, str]:
    """Return the HTTP status in an error result, which a crash lacks, and the message after it."""
    match = re.match(r"(?s)Kosmos API error \((\d{3})\):? ?(.*)", text)
    return (int(match[1]), match[2]) if match else (None, text)


def parse_document(result: Text) -> Document:
    text, is_truncated = result.text, result.cut_at_source
    fields_pattern = re.compile(r"\nCategory: ([^\n]*), date: ([^\n]*)(?:\n\n|$)")
    fields = fields_pattern.search(text)
    names = text[: fields.start()].removeprefix("# ").split("\nMatter: ") if fields else []
    if not fields or len(names) < 2:
        return Document(None, None, None, None, None, is_verified=False, text=text, cut_at_source=is_truncated)
    no_text = re.fullmatch(r"\(no [\w ]*text[\w ]*; OCR status: (\w*)\)", text[fields.end() :])
    return Document(
        name=names[0],
        matter=names[-1].partition("\n")[0],  # as much as a row of find_matter gives
        category=fields[1],
        date=None if fields[2] == "none" else fields[2],
        ocr_status=no_text and no_text[1],
        is_verified=len(names) == 2 and not fields_pattern.search(text, fields.end() - 1),
        text="" if no_text else text[fields.end() :],
        cut_at_source=is_truncated,
    )


def parse_invoice(result: Text) -> Invoice:
    heading = re.match(r"Matter: (.*)\n+", result.text)
    body = result.text[heading.end() if heading else 0 :]
    return Invoice(heading and heading[1], text=body, cut_at_source=result.cut_at_source)
