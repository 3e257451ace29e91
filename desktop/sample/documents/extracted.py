"""A script's pages as the text that is extracted from their PDF: cover sheet, stamps and page marks."""

from datetime import date
from functools import cache

from desktop.sample import seed
from desktop.sample.documents import contract, transcript
from desktop.sample.web import Json

_FIRST_PAGE_ID = 2400


def _pages(script: Json, version: str) -> list[str]:
    if "passages" in script:
        return transcript.pages(script)
    if "versions" in script:
        return contract.pages(script, version)
    return list(script["pages"])


@cache
def _text(today: date, file: str, version: str = "", page_marks: bool = True) -> str:
    script = seed.load(seed.FOLDER / "documents" / file, today)
    pages = [*script.get("cover_sheets", []), *_pages(script, version)]
    if stamp := script.get("stamp"):
        # The court adds it last, so it is extracted last, though it is printed at the top.
        stamps = (
            stamp.format(date=script["date"], pdf_page=number, pdf_pages=len(pages), page_id=_FIRST_PAGE_ID + number)
            for number in range(1, len(pages) + 1)
        )
        pages = ["\n".join(filter(None, parts)) for parts in zip(pages, stamps, strict=True)]
    if not page_marks:
        return "\n\f".join(pages)
    return "\n\n".join(f"--- Page {number} ---\n{page}" for number, page in enumerate(pages, 1))


def with_text(row: Json, today: date) -> Json:
    """A record of a data file may name a `script` in place of its `text`."""
    if "script" in row:
        row["text"] = _text(today, **row.pop("script"))
    return row
