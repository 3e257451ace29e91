"""A matter's tasks section, the user's own task list, and one task read by id."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from desktop.services.kosmos.models import Task, Text
from desktop.services.kosmos.parsers.hints import split_hint, split_overflow_notice
from desktop.services.kosmos.parsers.rows import (
    DATE,
    HANDLE_ROW_START,
    ID,
    MATTER_SUFFIX,
    ParsedRows,
    collapse_whitespace,
    parse_date,
    parse_record,
    parse_rows,
    select_row_start,
    split_rows,
)

MAX_SECTION_TASK_COUNT = 20
MAX_DESCRIPTION_LENGTH = 200

_PREFIX = rf"(?s)- (?:\[task:(?P<id>{ID})\] )?(?P<text>\[(?P<status>[\w ]{{1,40}})\] P(?P<importance>\d|None): "
_DUE = rf" \(Due: (?P<due>{DATE})\)"
# Right after a due date, the rest is a name. Otherwise it must look like one, or it is part of the description.
_ASSIGNEE = r"(?(due)(?:(?! \(Due: )[^\[\n])+|(?![a-z])[^\s\[\]:]+(?: (?!- )[^\s\[\]:]+){0,5})"


def parse_tasks(section: Text) -> ParsedRows[Task]:
    text, _ = split_hint(section.text)
    row_texts = split_rows(text, select_row_start(text, r"- \[[A-Z]+\] P\w"), section.cut_at_source)
    parsed = parse_rows(row_texts, _parse_section_row)
    is_truncated = section.cut_at_source or len(row_texts) >= MAX_SECTION_TASK_COUNT
    return ParsedRows(tuple(_mark_unverified(parsed.rows, row_texts)), parsed.unparsed_rows, is_truncated)


def parse_own_tasks(result: Text) -> ParsedRows[Task]:
    """The result of `list_tasks`: the user's open tasks, by due date."""
    text, omitted_count = split_overflow_notice(split_hint(result.text)[0])
    return parse_rows(split_rows(text, HANDLE_ROW_START), _parse_own_row, is_truncated=bool(omitted_count))


def parse_task(result: Text, task_id: int) -> ParsedRows[Task]:
    """The result of `read_task`, as one row."""
    fields_pattern = (
        rf"status: (?P<status>.*)\ndue: (?P<due>.*)\nimportance: (?P<importance>\d|None)\n"
        rf"matter: (?P<matter>.*?)(?: \[id (?P<matter_id>{ID})\])?\nassigned_to: (?P<assignee>.*)"
        r"(?P<remarks>(?:\n.+)*)"
    )

    def build_task(description: str, fields: re.Match[str]) -> Task:
        return Task(
            id=task_id,
            description=description,
            status=fields["status"],
            date=parse_date(fields["due"]),
            importance=_parse_importance(fields),
            assignees=() if fields["assignee"].startswith("(") else (fields["assignee"],),
            matter_id=int(fields["matter_id"]) if fields["matter_id"] else None,
            matter_name=fields["matter"] if fields["matter_id"] else "",
            has_unfinished_checklist="\nchecklist:" in fields["remarks"],
        )

    return parse_record(result.text, f"task:{task_id}", fields_pattern, build_task)


def imitates_due_date(description: str) -> bool:
    return bool(re.search(_DUE, description))


def _parse_section_row(row_text: str) -> Task | None:
    assignee = rf" - (?P<assignee>{_ASSIGNEE})" if row_text.startswith("- [task:") else r"(?P<assignee>(?!))"
    match = re.fullmatch(rf"{_PREFIX}(?P<description>.*?)(?:{_DUE})?(?:{assignee})?)", row_text)
    if not match or not (task := _build_task(match)):
        return None
    if not match["assignee"]:
        return replace(task, assignees=() if task.id else None)
    # With no due date between them, the assignee may instead be the end of the description.
    alternatives = () if task.date else (f"{task.description} - {match['assignee']}",)
    return replace(task, assignees=(match["assignee"],), alternative_descriptions=alternatives)


def _parse_own_row(row_text: str) -> Task | None:
    match = re.fullmatch(rf"{_PREFIX}(?P<description>.*?)(?:{_DUE})?){MATTER_SUFFIX}", row_text)
    if not match or not (task := _build_task(match)):
        return None
    return replace(task, matter_name=match["matter"])


def _build_task(match: re.Match[str]) -> Task | None:
    if not match["due"] and imitates_due_date(match["description"]):
        return None  # an unknown suffix follows the due date
    return Task(
        id=int(match["id"]) if match["id"] else None,
        description=collapse_whitespace(match["description"]),
        text=match["text"],
        status=match["status"],
        importance=_parse_importance(match),
        date=parse_date(match["due"]),
    )


def _parse_importance(match: re.Match[str]) -> int | None:
    return int(match["importance"]) if match["importance"].isdecimal() else None


def _mark_unverified(tasks: Sequence[Task], row_texts: list[str]) -> Iterator[Task]:
    """Mark the rows that show a sign of being lines of an earlier task's description.

    The signs are: an id that is listed twice; and, within the maximum length of a description before the row, a row
    that lacks its suffix, quotes a handle, or is less important than its successor, which the sort order excludes.
    """
    id_counts = Counter(re.findall(rf"^- \[task:({ID})\]", "\n".join(row_texts), re.MULTILINE))
    name_counts = Counter(name for task in tasks for name in task.assignees or ())  # one word is a name if it recurs
    suspect_length, previous = 0, None
    for task in tasks:
        if previous:
            is_out_of_order = task.is_open and (
                not previous.is_open or (task.importance or 0) > (previous.importance or 7)
            )
            has_suffix = previous.date or any(" " in name or name_counts[name] > 1 for name in previous.assignees or ())
            if is_out_of_order or not has_suffix or "[task:" in previous.description:
                suspect_length = MAX_DESCRIPTION_LENGTH - len(previous.description)
        is_suspect = bool(task.id) and (suspect_length > len(task.description) or id_counts[str(task.id)] > 1)
        yield replace(task, is_verified=False) if is_suspect else task
        suspect_length -= len(task.description) + len(f"\n- [task:{task.id}] [{task.status}] P0: ")
        previous = task
