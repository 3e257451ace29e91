"""The pages of one version of a contract. Versions share their routine clauses and differ in a few terms."""

from itertools import islice

from desktop.sample.documents.prose import routine_text, wrapped
from desktop.sample.web import Json

_LINES_PER_PAGE = 44
_CLAUSES_PER_ARTICLE = 9
_SENTENCES_PER_CLAUSE = 3


def pages(script: Json, version: str) -> list[str]:
    draft, routine = script["versions"][version], routine_text(script)
    paragraphs = [script["opening"]]
    for article, title in enumerate(script["articles"], 1):
        paragraphs.append(f"ARTICLE {article}. {title.upper()}")
        for clause in range(1, _CLAUSES_PER_ARTICLE + 1):
            number, usual = f"{article}.{clause}", " ".join(islice(routine, _SENTENCES_PER_CLAUSE))
            paragraphs.append(f"{number} {draft['clauses'].get(number, usual)}")
    lines = wrapped("\n".join([*paragraphs, script["closing"]]), draft["width"])
    return [
        draft["page"].format(page=number, lines="\n".join(lines[start : start + _LINES_PER_PAGE]))
        for number, start in enumerate(range(0, len(lines), _LINES_PER_PAGE), 1)
    ]
