"""Parameter types and descriptions that every service's search and quotation tools share."""

from typing import Annotated

from msgspec import Meta, Struct

from desktop.services.interface.define import text_parameter

MAX_QUOTATION_COUNT = 100

Query = Annotated[str, text_parameter("A word, phrase or quotation. No operators.", 1, 2000)]
OccurrenceOffset = Annotated[int, Meta(ge=0, description="List the places from this position on.")]
QUOTATION_COUNT_BOUNDS = Meta(min_length=1, max_length=MAX_QUOTATION_COUNT)


class Quotation(Struct, kw_only=True, forbid_unknown_fields=True):
    # No length constraints: an empty or overlong quotation gets its own result row, and the others are still checked.
    text: Annotated[str, Meta(description="As the draft has it, with any ellipses and brackets.")]
    cite: Annotated[str, Meta(description="The draft's pin cite, such as 55:3-7 or at 55.")] = ""


FIND_DESCRIPTION = (
    "Find every place where a word or phrase occurs in one document: the count, and for each the cite (printed "
    "page:line where known, and PDF page), the words around it and the offset for read_document. It ignores case, "
    "line and page breaks, curly quotes and margin numbers. Failing that, it gives the nearest passages."
)
CHECK_DESCRIPTION = (
    f"Check up to {MAX_QUOTATION_COUNT} quotations and their pin cites against the documents, in one call. Each gets a "
    "verdict and its true cite: exact, altered (a proper ellipsis or bracket; shows what was left out), wrong cite, "
    "misquoted (shows the real words), not found, or unreadable (could not be checked). Use it before giving the "
    "user any quotation from the record."
)
