"""Builders of invented filings, in the form of text extracted from a PDF."""

import random

from desktop.text_analysis import Comparison
from desktop.text_analysis.limits import MAX_RESULT_BYTES

WORDS = "roof lease tenant notice repair water paid signed letter office month ceiling called manager invoice".split()  # noqa: SIM905


def format_comparison(old, new, max_bytes=MAX_RESULT_BYTES, start=1):
    return Comparison(old, new).format_report(max_bytes, start)


def generate_testimony(line_count, seed=1):
    """Return `line_count` question and answer lines, each with a unique word."""
    rng = random.Random(seed)

    def build_unique_word(number):
        return "z" + "".join("bcdfghklmn"[int(digit)] for digit in f"{seed}{number:05}")

    return [
        ["Q. ", "", "A. ", ""][number % 4] + " ".join([build_unique_word(number), *rng.choices(WORDS, k=6)])
        for number in range(line_count)
    ]


def build_margin(first=1, last=25):
    return [str(number) for number in range(first, last + 1)]


def build_inline_page(page, lines, line_format="{number:2}  {line}"):
    return [
        *(line_format.format(number=number, line=line) for number, line in enumerate(lines, 1)),
        f"Page {page}",
        "Invented Reporting",
    ]


LAYOUTS = {
    "inline": build_inline_page,
    "inline, timed": lambda page, lines: build_inline_page(page, lines, "{number} {line}     10:02:{number:02}"),
    "inline, time first": lambda page, lines: build_inline_page(page, lines, "10:02:{number:02}  {number:2}  {line}"),
    "inline, dots": lambda page, lines: build_inline_page(page, lines, "·{number}· · {line}\n"),
    "number joined to the end": lambda page, lines: build_inline_page(page, lines, "{line}{number}"),
    "number in the head": lambda page, lines: [f"M. Invented - Direct    {page}", *build_inline_page(page, lines)[:-2]],
    "block first": lambda page, lines: [*build_margin(), "INVENTED DISTRICT COURT", str(page), *lines],
    "block, then the number": lambda page, lines: [*build_margin(), str(page), *lines, "Invented Reporting"],
    "block last": lambda page, lines: [str(page), *lines, *build_margin()],
    "block on one line": lambda page, lines: [" ".join(build_margin()), *lines, f"- {page} -"],
    "block of times": lambda page, lines: [*build_margin(), *["10:19AM"] * 25, "INVENTED REPORTERS", str(page), *lines],
    "scanned": lambda page, lines: [
        *build_margin(10), *(f"{line} 01:23" for line in lines), f"Page {page}", "555-0100"
    ],
    "scanned, margin nearly lost": lambda page, lines: [
        *build_margin(23), *lines, f"Page {page}", "Invented Reporting"
    ],
    "scanned, times torn apart": lambda page, lines: [
        *build_margin(10), *(f"{line} Ol:" for line in lines), f"Page {page}", *[str(page + 10)] * 25,
        "Invented Reporting",
    ],
}  # fmt: skip


def format_stamp(page):
    return f"Case 1:26-cv-00001-ZZ   Document 7   Filed 01/02/26   Page {page} of 99   Page ID\n#:{page + 500}"


def build_pdf_text(pages, format_footer=format_stamp):
    """Return the extracted text of `pages`, each a list of lines."""
    return "\n\n".join(
        f"--- Page {number} ---\n" + "\n".join([*lines, *([format_footer(number)] if format_footer else [])])
        for number, lines in enumerate(pages, 1)
    )


def build_transcript_pages(page_numbers, layout=build_inline_page, said=None):
    """Return the pages with `page_numbers`. `said` maps a (page, line) to the lines to insert there."""
    pages = {page: generate_testimony(25, page) for page in page_numbers}
    for (page, line), lines in (said or {}).items():
        for line_index, text in enumerate(lines, line - 1):
            pages[page + line_index // 25][line_index % 25] = text
    return [layout(page, lines) for page, lines in pages.items()]


def build_deposition(*lines, position=(55, 3), page_numbers=(48, 54, 55, 56, 64), layout=build_inline_page):
    """Return an excerpt after a cover sheet, so that page 55 is PDF page 4."""
    return build_pdf_text([["EXHIBIT A"], *build_transcript_pages(page_numbers, layout, {position: lines})])


def build_pleading_page(page, lines):
    return [f"- {page} -", "MOTION TO COMPEL", *build_margin(1, 28), *lines]
