"""Text analysis of legal documents: printed pages and lines, search, quotation checks and comparison.

Input is plain text and output is text for the model; there is no I/O. Long operations call `check_cancelled` often and
stop when it raises. Time and memory are linear up to the sizes in `limits`; a larger document can still be read.
"""

from desktop.text_analysis.cites import Cite
from desktop.text_analysis.comparing import Comparison
from desktop.text_analysis.document import Document
from desktop.text_analysis.finding import SearchResult, format_search_results, search_document
from desktop.text_analysis.limits import CancellationCheck, RecordError
from desktop.text_analysis.quotations import QuotationCheck, check_quotation, format_checks
from desktop.text_analysis.ranges import read_range

__all__ = [
    "CancellationCheck",
    "Cite",
    "Comparison",
    "Document",
    "QuotationCheck",
    "RecordError",
    "SearchResult",
    "check_quotation",
    "format_checks",
    "format_search_results",
    "read_range",
    "search_document",
]
