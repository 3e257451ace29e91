"""Validation of a quotation's cite against the location of its match."""

import re
from bisect import bisect_left, bisect_right

from desktop.text_analysis.cites import MAX_CITE_LENGTH, Cite, Pin, parse_pins
from desktop.text_analysis.index import Span
from desktop.text_analysis.layout import Layout
from desktop.text_analysis.layout.pages import Page
from desktop.text_analysis.words import fold_letters

_DOCKET = re.compile(r"\b(?:ECF|Dkt|Doc|Docket|D\.E)\b", re.IGNORECASE)
_BATES_RANGE = re.compile(r"([A-Z]{2,}(?:[-_][A-Z]+)*)[-_ ]?(\d{4,10})(?: ?[-–] ?(?:\1[-_ ]?)?(\d{1,10}))?")
_MAX_LOOKUP_PAGE_COUNT = 100  # shorter ranges use `pages_by_number` instead of a full scan


class CiteValidator:
    def __init__(self, layout: Layout, cite: str) -> None:
        self._layout, self._has_cite = layout, bool(cite.strip())
        self._bates_pages = self._find_bates_pages(cite[:MAX_CITE_LENGTH])
        self._pins = parse_pins(cite if self._bates_pages is None else _BATES_RANGE.sub(" ", cite[:MAX_CITE_LENGTH]))
        self._is_docket_cite = bool(_DOCKET.search(cite[:MAX_CITE_LENGTH]))

    def _find_bates_pages(self, cite: str) -> list[Page] | None:
        """Return the cited pages, or None unless `cite` uses this document's Bates prefix."""
        if not (bates_match := _BATES_RANGE.search(cite)):
            return None
        first, last = (
            int(bates_match[2]),
            int(bates_match[2][: -len(bates_match[3])] + bates_match[3]) if bates_match[3] else int(bates_match[2]),
        )
        stamps = ((page, _BATES_RANGE.fullmatch(page.bates)) for page in self._layout.pages if page.bates)
        series = [
            (page, int(stamp[2]))
            for page, stamp in stamps
            if stamp and fold_letters(stamp[1]) == fold_letters(bates_match[1])
        ]
        return [page for page, number in series if first <= number <= last] if series else None

    def find_spans(self) -> list[Span]:
        """Return the text spans of the cited pages."""
        pages, star_pages = list(self._bates_pages or []), self._layout.star_pages
        spans: list[Span] = []
        for pin in self._pins:
            if pin.kind == "star":
                first = bisect_left(star_pages, pin.page, key=lambda star: star[1])
                last = bisect_right(star_pages, pin.last_page, key=lambda star: star[1])
                if first < last:
                    spans.append(
                        (
                            star_pages[first][0],
                            star_pages[last][0] if last < len(star_pages) else self._layout.pages[-1].end,
                        )
                    )
            elif (
                pin.kind == "printed" and not self._is_docket_cite and pin.last_page - pin.page < _MAX_LOOKUP_PAGE_COUNT
            ):
                numbers = range(pin.page, pin.last_page + 1)
                pages += [page for number in numbers for page in self._layout.pages_by_number.get(number, [])]
            else:
                pages += [page for page in self._layout.pages if self._contains_page(pin, page)]
        for page in pages:
            if spans and 0 <= page.start - spans[-1][1] < 30:
                spans[-1] = spans[-1][0], page.end
            else:
                spans.append((page.start, page.end))
        return spans

    def _contains_page(self, pin: Pin, page: Page) -> bool:
        number = page.pdf_page if pin.kind == "pdf" else page.printed_number
        return pin.page <= (number or 0) <= pin.last_page or self._is_docket_page(pin, page)

    def _is_docket_page(self, pin: Pin, page: Page) -> bool:
        """Return whether a docket cite refers to `page` by the number in the court's stamp."""
        return self._is_docket_cite and pin.line is None and pin.page <= (page.stamp_number or 0) <= pin.last_page

    def validate_location(self, location: Cite) -> tuple[bool | None, str]:
        """Return whether the cite is correct for `location` (None if undecidable), and a note."""
        if not self._has_cite:
            return None, ""
        page = self._layout.pages[self._layout.get_page_index(location.offset)]
        if self._bates_pages is not None and page.bates:
            is_cited_page = any(page is other for other in self._bates_pages)
            if not is_cited_page or not self._pins:
                return is_cited_page, ""
        if not self._pins:
            return None, "The cite given was NOT checked: it names no page that can be read here."
        verdicts = [self._validate_pin(pin, location, page) for pin in self._pins]
        is_correct, note = max(verdicts, key=lambda verdict: {True: 2, None: 1, False: 0}[verdict[0]])
        if is_correct and not note and page.is_transcript and self._has_duplicate_number(page):
            note = f"More than one transcript here has a page {page.printed_number}: check whose this is."
        return is_correct, note

    def _has_duplicate_number(self, page: Page) -> bool:
        return any(
            other.is_transcript and other is not page
            for other in self._layout.pages_by_number.get(page.printed_number or 0, [])
        )

    def _validate_pin(self, pin: Pin, location: Cite, page: Page) -> tuple[bool | None, str]:
        first, last = {
            "printed": (location.page, location.last_page),
            "pdf": (location.pdf_page, location.last_pdf_page),
            "star": (location.star_page, None),
        }[pin.kind]
        if pin.kind == "printed" and first != pin.page and self._is_docket_page(pin, page):
            return True, "The cite given is to the page in the court's stamp."
        if first is None:
            if pin.kind == "printed" and pin.page in self._layout.pages_by_number and not page.last_line_number:
                return False, ""
            return None, "The cite given was NOT checked: this page's own number is not known."
        # A cite to one page or line may refer to the start of the passage only.
        is_single_point = (pin.page, pin.line) == (pin.last_page, pin.last_line)
        if not pin.page <= first <= pin.last_page or (not is_single_point and (last or first) > pin.last_page):
            return False, self._describe_mismatch(pin, location)
        if pin.line is None and pin.last_line is None:
            return True, ""
        if location.line is None:
            return None, "The page given is right. The lines were NOT checked: they are not known on this page."
        passage_end = (
            (location.last_page, location.last_line)
            if location.last_page and location.last_line
            else (first, location.line)
        )
        end = (first, location.line) if is_single_point else passage_end
        return (pin.page, pin.line or 0) <= (first, location.line) and end <= (pin.last_page, pin.last_line or 99), ""

    def _describe_mismatch(self, pin: Pin, location: Cite) -> str:
        if pin.kind != "printed" or pin.page == location.page:
            return ""
        if pin.page == location.pdf_page:
            return f"{pin.page} is the PDF's page, not the printed one."
        cited_pages = self._layout.pages_by_number.get(pin.page)
        if not cited_pages or all(page.is_unread for page in cited_pages):
            return f"No readable page here is numbered {pin.page}, so the words may be on that page too."
        return ""
