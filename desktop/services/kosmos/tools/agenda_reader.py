"""Collecting the tasks and events of an agenda, each with its matter, within the rules."""

import datetime as dt
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from desktop.core.errors import ServiceConnectionError, ServiceError
from desktop.services.interface.call import ToolContext
from desktop.services.kosmos.models import NO_MATTER_LABELS, Event, Matter, ScheduledRow, Task
from desktop.services.kosmos.parsers.events import MAX_PAST_EVENT_COUNT, MAX_UPCOMING_EVENT_COUNT
from desktop.services.kosmos.parsers.rows import ParsedRows, collapse_whitespace
from desktop.services.kosmos.parsers.sections import EVENTS, TASKS, SectionFormat
from desktop.services.kosmos.parsers.tasks import MAX_SECTION_TASK_COUNT
from desktop.services.kosmos.source import FirmDate, KosmosGateway
from desktop.services.kosmos.tools.matter_restrictions import classify_matter_names
from desktop.services.kosmos.tools.matter_scan import MatterScan, format_matter_list, sort_by_priority
from desktop.services.kosmos.tools.sections import cache_listed_tasks

PENDING_EVENT_DAYS = 30  # how far back an event that nobody has closed counts as overdue
MAX_EVENT_DAYS = 300  # older calendars list an event of several days only under its first
MAX_OPTIONAL_LOOKUP_COUNT = 40  # events that are read by id only to say whom they are for


@dataclass(frozen=True)
class AgendaItem:
    row: Task | Event
    matter: Matter | str  # a name alone, where it identifies no matter
    is_own: bool = False  # it comes from the user's own task list


@dataclass
class AgendaReader:
    call: ToolContext[KosmosGateway]
    scan: MatterScan
    known_matters: list[Matter]  # only those that the rules allow
    matter_id: int | None
    only_mine: bool
    today: FirmDate
    last_date: dt.date
    items: list[AgendaItem] = field(default_factory=list)
    scanned_rows: list[ScheduledRow] = field(default_factory=list)  # including those outside the date range
    notes: list[str] = field(default_factory=list)
    has_scanned: bool = False  # whether any matter's own sections are read
    is_incomplete: bool = False  # calling again can add to it

    async def read_items(self, has_tasks: bool, calendar: ParsedRows[Event] | None, needs_event_sections: bool) -> None:
        matters = [matter for matter in self.known_matters if matter.is_open and self.matter_id in (None, matter.id)]
        events = [event for event in calendar.rows if self._is_in_range(event)] if calendar else []
        self.scanned_rows += calendar.rows if calendar else ()
        own_tasks = await self._read_own_tasks() if has_tasks else None
        # The user's own list replaces the scan of every matter.
        if own_tasks and self.only_mine and not self.matter_id and self._is_complete_through_last_date(own_tasks):
            has_tasks = False
            self.notes.append("Tasks that are assigned to nobody were not read.")
        unattributed_ids = set() if self.call.client.records else await self._add_events_by_name(events)
        formats_by_matter: dict[int, list[SectionFormat[Any]]] = {
            matter.id: [TASKS] * has_tasks + [EVENTS] * (needs_event_sections or matter.id in unattributed_ids)
            for matter in sort_by_priority(matters, self._get_busy_matter_ids(events))
        }
        self.scan.set_matters(matters)
        self.has_scanned = any(formats_by_matter.values())
        if records := self.call.client.records:
            needs_assignees = self.only_mine or len(events) <= MAX_OPTIONAL_LOOKUP_COUNT
            upcoming_first = sorted(events, key=lambda event: self._get_end_date(event) < self.today.date)
            await self._add_by_lookup(upcoming_first, records.read_event, needs_assignees)
        await self.scan.read_sections(formats_by_matter)
        self._add_section_tasks(matters)
        self._add_section_events(matters)
        if own_tasks and records:
            listed_ids = {item.row.id for item in self.items if isinstance(item.row, Task) and item.row.is_verified}
            tasks = [task for task in own_tasks.rows if self._is_due(task) and task.id not in listed_ids]
            await self._add_by_lookup(tasks, records.read_task, needs_assignees=False)
        self._describe_task_scope(has_tasks, own_tasks)

    async def _read_own_tasks(self) -> ParsedRows[Task] | None:
        records = self.call.client.records
        if self.matter_id or not (records and self.call.is_on("list_tasks") and self.call.is_on("read_task")):
            return None
        try:
            own_tasks = await records.list_own_tasks()
        except ServiceConnectionError:
            raise
        except ServiceError:
            return None
        if own_tasks.unparsed_rows:  # any row after one of them may be its text
            self.notes.append("The user's own task list was not understood.")
            return None
        cache_listed_tasks(self.call, None, own_tasks)
        return own_tasks

    def _is_complete_through_last_date(self, own_tasks: ParsedRows[Task]) -> bool:
        """The list is sorted by due date, so a truncated one is complete up to its last row."""
        return not (own_tasks.is_truncated and self._is_due(own_tasks.rows[-1]))

    def _is_due(self, task: Task) -> bool:
        return task.is_open and task.date is not None and task.date <= self.last_date

    def _get_end_date(self, event: Event) -> dt.date:
        return max(filter(None, (event.date, event.end_date)), default=dt.date.min)

    def _is_in_range(self, event: Event) -> bool:
        end_date = self._get_end_date(event)
        if end_date >= self.today.date:
            return (event.date or end_date) <= self.last_date
        # A listing prints no status for Pending, so a lookup by id must confirm it.
        is_pending = event.status == "Pending" or (not event.status and event.assignees is None and bool(event.id))
        return is_pending and (self.today.date - end_date).days <= PENDING_EVENT_DAYS

    def _find_matters(self, name: str) -> list[Matter]:
        return [matter for matter in self.known_matters if name and matter.name == name]

    def _get_busy_matter_ids(self, events: list[Event]) -> set[int]:
        names = {event.matter_name for event in events}
        return {matter.id for matter in self.known_matters if matter.name in names}

    def _add_by_name(self, row: Task | Event) -> None:
        same_name_matters = self._find_matters(row.matter_name)
        self.call.matter_ids.update(matter.id for matter in same_name_matters)
        matter: Matter | str = row.matter_name
        if self.call.client.records and row.matter_name in NO_MATTER_LABELS:
            matter = row.matter_name if same_name_matters else ""
        elif len(same_name_matters) == 1:
            matter = same_name_matters[0]
        self.items.append(AgendaItem(row, matter, is_own=isinstance(row, Task)))

    async def _add_events_by_name(self, events: list[Event]) -> set[int]:
        """The calendar gives no matter id. Return the matters whose events must be read from their sections instead."""
        if self.matter_id:
            name = next(matter.name for matter in self.known_matters if matter.id == self.matter_id)
            events = [event for event in events if name and event.matter_name == name]
        names = {event.matter_name for event in events}
        has_walls = self.call.rules.has_matter_restrictions
        attributed = (await classify_matter_names(self.call, sorted(names)))[0] if names and has_walls else names
        if self.matter_id:
            attributed = {name for name in attributed if len(self._find_matters(name)) == 1}
        for event in events:
            if event.matter_name in attributed:
                self._add_by_name(event)
        return {matter.id for name in names - attributed for matter in self._find_matters(name)}

    async def _add_by_lookup[T: Task | Event](
        self, rows: Sequence[T], read_by_id: Callable[[int], Awaitable[ParsedRows[T]]], needs_assignees: bool
    ) -> None:
        """Add rows that name their matter in text. Each is read by id, unless its name settles what is needed."""
        is_filtered = self.call.rules.has_matter_restrictions or bool(self.matter_id)
        if self.matter_id:
            name = next(matter.name for matter in self.known_matters if matter.id == self.matter_id)
            rows = [row for row in rows if not name or name.endswith(row.matter_name)]

        def needs_lookup(row: T) -> bool:
            match_count = len(self._find_matters(row.matter_name)) + (row.matter_name in NO_MATTER_LABELS)
            return is_filtered or needs_assignees or match_count != 1

        # Keyed by the row, so that an edit which shows in the listing is never answered from the cache.
        await self.scan.run_fetches({row: partial(read_by_id, row.id or 0) for row in rows if needs_lookup(row)})
        matters_by_id = {matter.id: matter for matter in self.known_matters}
        for row in rows:
            lookup = self.scan.get_result(row) if needs_lookup(row) else None
            if lookup is None or lookup.unparsed_rows:
                self.is_incomplete |= needs_lookup(row) and lookup is None
                if not is_filtered:
                    self._add_by_name(row)
                elif lookup and (note := "Some records were not understood, and are LEFT OUT.") not in self.notes:
                    self.notes.append(note)
                continue
            for record in lookup.rows:
                is_in_range = self._is_due(record) if isinstance(record, Task) else self._is_in_range(record)
                is_allowed = record.matter_id is None or self.call.rules.allows_matter(record.matter_id)
                if is_in_range and is_allowed and self.matter_id in (None, record.matter_id):
                    matter = record.matter_id and matters_by_id.get(record.matter_id)
                    if record.matter_id and not matter:
                        matter = Matter(record.matter_id, record.matter_name, status="not open")
                    self.items.append(AgendaItem(record, matter or "", is_own=isinstance(record, Task)))

    def _add_section_tasks(self, matters: list[Matter]) -> None:
        capped: dict[int, list[Matter]] = {}
        undated_count, lacks_assignees = 0, False
        for matter in matters:
            if not (tasks := self.scan.get_section(matter.id, TASKS)):
                continue
            cache_listed_tasks(self.call, matter.id, tasks)
            self.scanned_rows += tasks.rows
            # Open tasks come first, so none is hidden after a completed one.
            if tasks.is_truncated and tasks.rows and tasks.rows[-1].is_open:
                capped.setdefault(tasks.rows[-1].importance or 7, []).append(matter)
            undated_count += sum(task.is_open and not task.date for task in tasks.rows)
            for task in filter(self._is_due, tasks.rows):
                lacks_assignees |= task.assignees is None
                self.items.append(AgendaItem(task, matter))
        for importance, capped_matters in sorted(capped.items(), reverse=True):
            self.notes.append(
                f"Kosmos's {MAX_SECTION_TASK_COUNT}-task cap may hide tasks of P{importance} or lower, overdue ones "
                f"too, in {format_matter_list(capped_matters)}."
            )
        if undated_count:
            self.notes.append(f"Not listed: {undated_count} open task(s) with no due date.")
        if lacks_assignees:
            self.notes.append("This Kosmos does not say who a task is for.")

    def _add_section_events(self, matters: list[Matter]) -> None:
        capped = []
        today, utc_today = self.today.date, dt.datetime.now(dt.UTC).date()  # Kosmos divides past from upcoming by UTC
        for matter in matters:
            if not (events := self.scan.get_section(matter.id, EVENTS)):
                continue
            dates = [event.date for event in events.rows if event.date]
            upcoming_count = sum(min(utc_today, today) <= date <= self.last_date for date in dates)
            past_count = sum(today <= date < utc_today for date in dates)
            if upcoming_count >= MAX_UPCOMING_EVENT_COUNT or past_count >= MAX_PAST_EVENT_COUNT:
                capped.append(matter)
            upcoming = [event for event in events.rows if self._get_end_date(event) >= today]
            self.items += [AgendaItem(event, matter) for event in upcoming if self._is_in_range(event)]
        if capped:
            self.notes.append(
                f"Kosmos's {MAX_UPCOMING_EVENT_COUNT}-event cap may hide events in {format_matter_list(capped)}."
            )

    def _describe_task_scope(self, has_scanned: bool, own_tasks: ParsedRows[Task] | None) -> None:
        if not has_scanned:
            if (
                own_tasks
                and not self.call.rules.has_matter_restrictions
                and (count := sum(not task.date for task in own_tasks.rows))
            ):
                self.notes.append(f"Not listed: {count} or more open task(s) with no due date.")
        elif own_tasks and self._is_complete_through_last_date(own_tasks):
            self.notes.append("Kosmos does not give colleagues' tasks with no matter, or on pending or closed matters.")
        elif not self.matter_id:
            self.notes.append("Kosmos does not give all tasks with no matter, or on pending or closed matters.")


async def read_calendar(call: ToolContext[KosmosGateway], days: int) -> tuple[ParsedRows[Event] | None, str]:
    """Return the events, or the reason why there are none. The firm's date is not known yet, so the range is wider."""
    source = call.client
    if not source.has_calendar or (source.records and not call.is_on("read_event")):
        return None, f"{'This browser sign-in' if call.connection.signed_in else 'This Kosmos'} gives no calendar."
    lists_running_events = source.records or "directory" in call.connection.abilities.features
    start = dt.date.today() - dt.timedelta(days=(PENDING_EVENT_DAYS if lists_running_events else MAX_EVENT_DAYS) + 2)
    try:
        return await source.list_events(start, dt.date.today() + dt.timedelta(days=days + 2)), ""
    except ServiceConnectionError:
        raise
    except ServiceError as error:
        return None, f"The calendar FAILED: {collapse_whitespace(error.title)[:200]}"
