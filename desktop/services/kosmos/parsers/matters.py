"""The list of matters, and a matter's overview section."""

import re

from desktop.services.kosmos.models import Matter, Overview, Text
from desktop.services.kosmos.parsers.rows import ID, ParsedRows, parse_rows, split_rows


def parse_matters(result: Text) -> ParsedRows[Matter]:
    """The result of `find_matter`. A name with a line break can imitate a row, so no row is confirmed."""

    def parse_row(row_text: str) -> Matter | None:
        match = re.match(rf"- \[id ({ID})\] ?(.*)", row_text)
        return match and Matter(int(match[1]), match[2], is_verified=False)

    return parse_rows(split_rows(result.text, rf"- \[id {ID}\]"), parse_row)


def parse_matter_name(overview: Text) -> str | None:
    name = re.match(r"Name: (.*)", overview.text)
    return name and name[1]


def parse_overview(section: Text) -> ParsedRows[Overview]:
    """The section as one row."""

    def parse_whole(text: str) -> Overview | None:
        name = parse_matter_name(section)
        # The description is free text, so the fields after it are the last matches.
        rest = re.search(
            r"(?s)\nDescription: (.*?)(?:\nJurisdiction: [^\n]*)?\nStart Date:(?!.*\nStart Date:)(.*)", text
        )
        if name is None or not rest:
            return None
        client = re.search(r"\nPrimary Client: (.*)", rest[2])
        return Overview(name, client[1] if client else "", rest[1])

    return parse_rows([section.text], parse_whole)
