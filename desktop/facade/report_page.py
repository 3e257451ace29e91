"""Rendering of the AI-use report as a self-contained HTML page."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from desktop import RESOURCES, __version__
from desktop.core.access.rules import Rules
from desktop.core.state.activity import Row
from desktop.core.state.activity.changes import LimitChange
from desktop.core.state.activity.matter_usage import MatterUsage
from desktop.core.system.account import get_os_user
from desktop.facade.fleet import Computer
from desktop.facade.report_labels import (
    DENIAL_REASON_LABELS,
    LIMIT_CHANGE_LABELS,
    RECORD_KIND_LABELS,
    WRITE_MODE_LABELS,
    WRITE_OUTCOME_LABELS,
)

STALE_REPORT_SECONDS = 86_400  # a computer whose report is older may have undelivered rows


@dataclass(frozen=True)
class ReportNames:
    matter: str = ""
    records: dict[str, str] = field(default_factory=dict)
    missing_reason: str = ""


@dataclass(frozen=True)
class ReportData:
    use: MatterUsage
    names: ReportNames
    titles: dict[str, str]  # by tool name
    computers: list[Computer]
    is_fleet: bool
    skipped_file_count: int
    connection: str | None
    site: str
    is_sample: bool

    def get_action_title(self, action: str) -> str:
        return self.titles.get(action) or action.replace("_", " ").capitalize()

    def format_record(self, handle: str) -> str:
        kind, _, key = handle.partition(":")
        label = f"{RECORD_KIND_LABELS.get(kind, kind.capitalize())} {key}"
        return f"{self.names.records[handle]} ({label.lower()})" if handle in self.names.records else label

    def format_request(self, row: Row) -> str:
        records = "; ".join(map(self.format_record, self.use.get_matter_record_ids(row)))
        return ": ".join(filter(None, [self.get_action_title(row.action), records]))


@dataclass(frozen=True)
class _Table:
    title: str
    headings: Sequence[str]
    rows: Iterable[Sequence[str]]
    empty_message: str = "None is recorded."


def render_report(report: ReportData) -> str:
    import jinja2  # lazy import: only this command needs it

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(RESOURCES / "report"),
        autoescape=True,
        finalize=_replace_nonprintable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    use, now = report.use, datetime.now().astimezone()
    matter = f"{report.names.matter} (matter {use.matter_id})" if report.names.matter else f"Matter {use.matter_id}"
    byline = f"Prepared on {_format_time(now.timestamp())} by {get_os_user()}, with Casekey {__version__}."
    return environment.get_template("page.html").render(
        matter=matter,
        byline=f"{byline} Times are local ({now:%Z})." + (" Invented sample data." if report.is_sample else ""),
        summary=_format_summary(report),
        tables=_iter_tables(report),
        caveats=_iter_caveats(report),
    )


def _format_summary(report: ReportData) -> str:
    use, local_computer = report.use, report.computers[0]
    source = f"The logs of {_pluralize(len(report.computers), 'computer account')} hold"
    if not report.is_fleet:
        source = f"The log of {local_computer.user} on {local_computer.computer} holds"
    if not use.requests.count:
        return f"{source} no request that names this matter. That does not prove that there was none: see below."
    saved_outcomes = [row.outcome for row in use.writes if row.outcome in ("approved", "allowed")]
    unknown_count = sum(row.outcome == "sending" for row in use.writes)
    refused_call_count = sum(row.is_call for row in use.refusals)
    withheld_ids = {handle for row in use.refusals if not row.is_call for handle in use.get_matter_record_ids(row)}
    first_day, last_day = _format_day(use.requests.first), _format_day(use.requests.last)
    return (
        f"{source} {_pluralize(use.requests.count, 'request')} by an AI assistant in this matter, "
        + (f"on {first_day}. " if first_day == last_day else f"from {first_day} to {last_day}. ")
        + f"It read {_pluralize(len(use.records_read), 'individual record')} "
        f"and saved {_pluralize(len(saved_outcomes), 'change')}"
        + (f", {saved_outcomes.count('approved'):,} of them with a person's approval. " if saved_outcomes else ". ")
        + (f"The outcome of {_pluralize(unknown_count, 'further change')} is unknown. " if unknown_count else "")
        + (f"{_pluralize(use.failed_reads, 'attempt')} to read failed. " if use.failed_reads else "")
        + f"Casekey or its user refused {_pluralize(refused_call_count, 'request')}."
        + (f" Casekey withheld {_pluralize(len(withheld_ids), 'record')} from other requests." if withheld_ids else "")
    )


def _iter_tables(report: ReportData) -> Iterator[_Table]:
    use = report.use
    if not use.requests.count:
        return
    yield _Table(
        "Who used it",
        ("Person", "Computer", "Assistant", "Account at the service", "Requests", "First", "Last"),
        (
            (
                party.user,
                party.computer or "Not recorded",
                _format_client_name(party.client),
                party.service_user or "Not recorded",
                f"{tally.count:,}",
                _format_day(tally.first),
                _format_day(tally.last),
            )
            for party, tally in sorted(use.parties.items())
        ),
    )
    yield _Table(
        "Changes",
        ("When", "Person", "Change", "Result"),
        (
            (
                _format_time(row.time),
                row.user,
                report.format_request(row),
                WRITE_OUTCOME_LABELS[row.outcome].format(user=row.user),
            )
            for row in reversed(use.writes)
        ),
    )
    yield _Table(
        "Records read, in whole or in part",
        ("Record", "For", "Times", "First", "Last"),
        (
            (
                report.format_record(key),
                ", ".join(sorted(tally.users)),
                f"{tally.count:,}",
                *map(_format_time, (tally.first, tally.last)),
            )
            for key, tally in sorted(use.records_read.items(), key=lambda item: item[1].first)
        ),
    )
    yield _Table(
        "Reading and searching, by day",
        ("Day", "Person", "Requests"),
        (
            (
                _format_date(day),
                user,
                "; ".join(f"{report.get_action_title(name)} ({count:,})" for name, count in counts.most_common()),
            )
            for (day, user), counts in sorted(use.reads_by_day.items())
        ),
    )
    yield _Table(
        "Requests that were refused",
        ("When", "Person", "Request", "Why"),
        (
            (
                _format_time(row.time),
                row.user,
                report.format_request(row),
                DENIAL_REASON_LABELS.get(row.detail, row.detail.capitalize()),
            )
            for row in reversed(use.refusals)
        ),
    )
    yield _Table(
        "Limits in force",
        ("Person", "Computer", "As of", "Limits"),
        (
            (
                computer.user,
                computer.computer,
                _format_day(computer.state.time or time.time()),
                _describe_limits(report, connection.limits, connection.state),
            )
            for computer in report.computers
            if computer.state and computer.user in use.requests.users
            for connection in computer.state.connections
            if connection.name in use.connections
        ),
        empty_message="Not known: the people named above are no longer connected.",
    )
    yield _Table(
        "Changes to the limits",
        ("When", "Person", "Set by", "Change"),
        (
            (
                _format_time(row.time),
                row.user,
                "The firm" if row.action == "policy" else "The person",
                _describe_limit_change(report, change),
            )
            for row, change in use.get_limit_changes()
        ),
    )


def _describe_limits(report: ReportData, rules: Rules, state: str) -> str:
    if not rules.allows_matter(report.use.matter_id):
        return "This matter is blocked."
    blocked_handles = [
        f"doc:{document_id}"
        for document_id in sorted(rules.blocked_documents)
        if f"doc:{document_id}" in report.names.records
    ]
    sentences = (
        "Access is paused." if state == "paused" else "",
        f"The assistant {WRITE_MODE_LABELS[rules.writes]}.",
        "" if rules.money else "Financial data is hidden.",
        f"Sections off: {', '.join(sorted(rules.sections_off))}." if rules.sections_off else "",
        f"Switched off: {'; '.join(map(report.get_action_title, sorted(rules.tools_off)))}." if rules.tools_off else "",
        f"Blocked: {'; '.join(map(report.format_record, blocked_handles))}." if blocked_handles else "",
    )
    return " ".join(filter(None, sentences))


def _describe_limit_change(report: ReportData, change: LimitChange) -> str:
    if change.name == "retention_days":
        return f"Activity kept for {change.how} days" if change.how.isdigit() else "Retention left to the person"
    items = "; ".join(
        report.format_record(item) if ":" in item else report.titles.get(item, item) for item in change.items
    )
    fallback = f"{change.name.replace('_', ' ').capitalize()} {change.how or 'changed'} {items}"
    label = LIMIT_CHANGE_LABELS.get((change.name, change.how))
    return label.format(items=items) if label else fallback.strip()


def _iter_caveats(report: ReportData) -> Iterator[str]:
    """Yield the caveats that depend on the log. The template contains the static ones."""
    use = report.use
    states = [computer.state for computer in report.computers if computer.state]
    log_start = (
        f"The oldest entry is from {_format_day(use.log_start_time)}." if use.log_start_time else "The log is empty."
    )
    retention_days = min((state.retention_days for state in states if state.retention_days), default=None)
    if report.is_fleet:
        yield f"{log_start} A computer's entries may begin later, and old ones may have been removed from the folder."
        stale_count = sum(
            not computer.state or time.time() - computer.state.time > STALE_REPORT_SECONDS
            for computer in report.computers
        )
        yield "A computer that has never reported to the firm's folder is not covered." + (
            f" Of the {len(report.computers):,} that have, {stale_count:,} sent no readable report in the last day, "
            "so recent use there may be missing."
            if stale_count
            else ""
        )
    else:
        yield log_start + (f" Entries are deleted after {_pluralize(retention_days, 'day')}." if retention_days else "")
        yield "Only one person's log on one computer was read. Use by colleagues, or elsewhere, is not covered."
    if report.skipped_file_count:
        yield (
            f"{_pluralize(report.skipped_file_count, 'file')} of the log could not be read in full. "
            "Entries may be missing."
        )
    if use.recovery_times:
        yield (
            f"A log was found damaged on {', '.join(map(_format_day, use.recovery_times))}. "
            "Its earlier entries may be missing."
        )
    if any(state.bypasses for state in states):
        yield "On at least one computer, Claude has a connection that does not go through Casekey, and is not logged."
    yield (
        "Some requests name no matter, such as a search of the whole practice, a calendar, or a request to a document "
        f"system. They may have returned material from this one. The log holds {use.calls_without_matter:,} of them."
    )
    if use.refusals_without_matter:
        yield (
            f"The log also holds {_pluralize(use.refusals_without_matter, 'refusal')} with no matter recorded, "
            "such as of a document while access was paused."
        )
    if use.multi_matter_call_count:
        yield (
            f"{_pluralize(use.multi_matter_call_count, 'request')} counted here touched other matters too. "
            "Of their records, only those known to be this matter's are listed."
        )
    if use.other_site_call_count:
        yield (
            f"This is the matter at {report.site}. Left out: {_pluralize(use.other_site_call_count, 'request')} "
            "for the same number at another address, where it may mean another matter."
        )
    if report.connection:
        yield f"Only the connection “{report.connection}” is covered."
    elif len(use.connections) > 1:
        yield "The requests used several connections. If those reach different sites, the number is not one matter."
    if report.names.missing_reason:
        yield f"Names are missing, because {report.names.missing_reason}."
    else:
        yield "The log holds numbers only. Names are as the service gave them when this report was made."


def _format_client_name(client: str) -> str:
    if client == "claude-ai" or client.startswith("local-agent-mode-"):
        return "Claude"
    return "Claude Code" if client == "claude-code" else client or "Unnamed"


def _replace_nonprintable(value: object) -> str:
    """Applied to every template expression, because a bidirectional control could change how a line reads."""
    return "".join(character if character.isprintable() else " " for character in str(value))


def _pluralize(count: int, noun: str) -> str:
    return f"{f'{count:,}' if count else 'no'} {noun}{'' if count == 1 else 's'}"


def _format_date(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def _format_day(timestamp: float) -> str:
    return _format_date(date.fromtimestamp(timestamp))


def _format_time(timestamp: float) -> str:
    return f"{_format_day(timestamp)}, {datetime.fromtimestamp(timestamp):%H:%M}"
