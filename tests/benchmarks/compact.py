"""Format the results in at most 900 words, for docs/figures.md."""

import re
from collections import defaultdict

from tests.benchmarks.measure import format_markdown_table

SLOWEST_ROW_COUNT = 2
_FULL_REPORT_ONLY_LABELS = ("A call with no pause", "The first brief")  # they have no goal
_COMPARISON_SYMBOLS = {"at least": "≥", "at most": "≤", "over": ">", "under": "<"}
_SERVICE_SUFFIX = re.compile(", (Kosmos|Obscura)")
_LEGEND = (
    "Paired figures are Kosmos's, then Obscura's. Goals are in brackets, and met unless marked: "
    "≥ and > say how many times as fast, ≤ and < how many times as much.\n"
)


def print_compact_report(goals, tables):
    sizes = {title: table for title, table in tables.items() if title != "Jobs"}
    if "Jobs" in tables:
        print(_format_jobs(tables["Jobs"][1]))
    if goals:
        print(_format_goals(goals), _LEGEND, sep="\n")
    if sizes:
        rows = [row for title, table in sizes.items() for row in _select_slowest_rows(title, *table)]
        print(format_markdown_table("The slowest of each kind", ["What", "Usual", "Ten times"], rows))


def _format_jobs(full_rows):
    rows = []
    for job, calls, characters, seconds, target, *native_cells, remark in full_rows:
        casekey_value = f"{calls}; {characters}; {seconds}" + (f" (target {target})" if "missed" in target else "")
        if target:
            rows.append([job, casekey_value, ". ".join(filter(None, ["; ".join(native_cells), remark]))])
        else:
            total = [job, casekey_value, "; ".join(native_cells)]
    return format_markdown_table("Jobs", ["Job", "Casekey: calls; characters; time", "Own tools"], [*rows, total])


def _format_goals(goals):
    """Return a Markdown table with one row per subject, merged across services and peers."""
    by_subject, rows = defaultdict(list), []
    for goal in goals:
        if not goal.label.startswith(_FULL_REPORT_ONLY_LABELS):
            by_subject[_SERVICE_SUFFIX.sub("", goal.label)].append(goal)
    for subject, group in by_subject.items():
        casekey_values = {
            goal.label: goal.casekey_value for goal in sorted(group, key=lambda goal: "Obscura" in goal.label)
        }
        comparisons = ", ".join(dict.fromkeys(map(_format_comparison, group)))
        rows.append(
            [subject if len(casekey_values) > 1 else group[0].label, "; ".join(casekey_values.values()), comparisons]
        )
    return format_markdown_table("Against the goals", ["What", "Casekey", "Compared with"], rows)


def _format_comparison(goal):
    bound = (
        goal.bound and f"({_COMPARISON_SYMBOLS[goal.comparison]}{goal.bound}{', **missed**' if goal.is_missed else ''})"
    )
    is_timed = goal.peer and "round trip" not in goal.peer  # docs/figures.md states the round-trip time
    return f"{goal.peer}: {goal.peer_value} {bound}".strip() if is_timed else f"{goal.peer} {bound}".strip()


def _select_slowest_rows(title, headings, rows):
    """Return the slowest `rows` and a summary. The first two non-CPU time columns are scales 1 and 10."""
    base_column, scaled_column, *_ = (
        index for index, cell in enumerate(rows[0]) if cell.endswith(" ms") and "CPU" not in headings[index]
    )
    rows = sorted(rows, key=lambda row: -_parse_number(row[scaled_column]))
    summary_rows = [[row[0], row[base_column], row[scaled_column]] for row in rows[:SLOWEST_ROW_COUNT]]
    if remaining_rows := rows[SLOWEST_ROW_COUNT:]:
        summary_rows.append(
            [
                f"The other {len(remaining_rows)}, at most",
                *(_get_max_cell(remaining_rows, column) for column in (base_column, scaled_column)),
            ]
        )
    for name in ("Longest stall", "Peak memory"):
        if columns := [column for column, heading in enumerate(headings) if heading.startswith(name)]:
            summary_rows.append([name, *(_get_max_cell(rows, column) for column in columns)])
    summary_rows[0][0] = f"**{title}:** {summary_rows[0][0]}"
    return summary_rows


def _get_max_cell(rows, column):
    return max((row[column] for row in rows), key=_parse_number)


def _parse_number(cell):
    return float(re.match(r"[\d,.]*", cell)[0].replace(",", "") or 0)
