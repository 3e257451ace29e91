"""Adding and completing tasks."""

import datetime as dt
from functools import partial
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from desktop.core.errors import NOT_SAVED, AccessDeniedError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import Id, build_input_error, record_parameter, text_parameter, tool
from desktop.services.interface.shared_reads import read_shared
from desktop.services.interface.tool import PreparedWrite, Summary, WriteResult
from desktop.services.kosmos.models import NO_MATTER_LABELS, Task, UnknownLayoutError
from desktop.services.kosmos.parsers.rows import ParsedRows, fold_text
from desktop.services.kosmos.parsers.sections import TASKS
from desktop.services.kosmos.parsers.tasks import imitates_due_date
from desktop.services.kosmos.record_reader import RecordReader
from desktop.services.kosmos.source import KosmosGateway, WriteRequest
from desktop.services.kosmos.tools import value_formatting
from desktop.services.kosmos.tools.arguments import Importance, OptionalMatterId, require_plausible_dates
from desktop.services.kosmos.tools.matter_index import list_allowed_matters
from desktop.services.kosmos.tools.matter_scan import open_scan
from desktop.services.kosmos.tools.sections import fetch_matter_name
from desktop.services.kosmos.tools.verification import WriteVerifier
from desktop.services.kosmos.tools.writing import prepare_addition, read_shared_rows

CONFIRMATION_TIME_FRACTION = 0.25  # of the scan timeout: enough for about 75 matters


@tool("Add a task")
async def add_task(
    call: ToolContext[KosmosGateway],
    description: Annotated[str, text_parameter("What has to be done.", 4, 200)],
    matter_id: Annotated[OptionalMatterId, Meta(description="Leave out for an office task with no matter.")]
    | None = None,
    due: Annotated[dt.date, Meta(description="The deadline, YYYY-MM-DD.")] | None = None,
    importance: Importance = 4,
) -> PreparedWrite:
    """Add a task, assigned to the user. Kosmos does not check for duplicates, and a task cannot be edited or removed
    from here."""
    require_plausible_dates(due=due)
    if not due and imitates_due_date(description):
        raise build_input_error(
            "`description` holds a due date as Kosmos prints one, but the task has none. Give it as `due`."
        )
    description = description[0].upper() + description[1:]  # as Kosmos will store it
    values = {"matter_id": matter_id, "description": description, "due": due, "importance": importance}

    def is_copy(task: Task) -> bool:
        return task.date == due and task.has_description(description)

    read_rows = None
    if matter_id:
        read_rows = partial(read_shared_rows, call, matter_id, TASKS)
    elif records := call.client.records:
        read_rows = partial(_read_own_office_tasks, records)
    key = due, fold_text(description)
    return await prepare_addition(
        call,
        WriteRequest("add_task", "/case/api/tasks/", values),
        handle="task",
        verifier=WriteVerifier("tasks", read_rows, description, is_copy, key) if read_rows else None,
        format_confirmation=lambda saved: f"Saved. {saved.message}" + (f" [{saved.matter}]" if saved.matter else ""),
        is_scheduled=True,
    )


async def _read_own_office_tasks(records: RecordReader) -> ParsedRows[Task]:
    own_tasks = await read_shared("own tasks", records.list_own_tasks)
    return own_tasks.select(lambda task: task.matter_name in NO_MATTER_LABELS)


@tool("Mark a task as done", sections=("tasks",), feature="office", idempotent=True, destructive=True)
async def complete_task(
    call: ToolContext[KosmosGateway],
    task_id: Annotated[Id, record_parameter("task"), Meta(description="N in [task:N].")],
) -> PreparedWrite:
    """Mark a task as done, whoever it is assigned to. First read it in agenda, matter_brief or read_matter's tasks
    section. It cannot be reopened from here."""
    if call.rules.has_matter_restrictions and not call.client.records:
        raise AccessDeniedError(
            "Kosmos cannot say beforehand which matter a task belongs to, and the firm limits Claude's matters.",
            "The user can complete it in Kosmos.",
            reason="wall",
            prefix=NOT_SAVED,
        )
    task = await _identify_task(call, task_id)
    if task.is_open and task.has_unfinished_checklist:
        raise build_input_error(
            "the task's checklist is unfinished, so Kosmos would refuse. The user can finish it there."
        )

    async def send_write() -> WriteResult:
        write = WriteRequest(
            "complete_task", f"/case/api/tasks/{task_id}/complete/", {"task_id": task_id}, task.matter_id
        )
        saved = await call.client.save(write)
        summary = "Done." if saved.changed else "Nothing changed."
        if saved.changed and saved.matter not in (None, task.matter_name):
            summary = (
                f"WRONG TASK: Kosmos completed a task of “{saved.matter}”, because the listed row was text inside "
                "another task. Tell the user to reopen it in Kosmos."
            )
        return WriteResult("saved", f"{summary} {saved.message}", f"task:{task_id}")

    async def read_back() -> bool | None:
        if records := call.client.records:
            rows = (await records.read_task(task_id)).rows
        else:
            rows = (await call.client.read_rows(task.matter_id or 0, TASKS)).rows
        return next((not row.is_open for row in rows if row.id == task_id), None)

    fields = {
        f"Task {task_id}": task.description,
        "Due": value_formatting.format_value("due", task.date) if task.date else "",
        "Assigned to": ", ".join(task.assignees or ()),
        "Status": task.status,
    }
    return PreparedWrite(
        [(label, value) for label, value in fields.items() if value],
        send_write,
        read_back,
        task.matter_id,
        task.matter_name,
        identities=(task_id,),
        summary=Summary("Task done", task.description, value_formatting.format_short_date(task.date)),
        subject=f"task {task_id}",
    )


async def _identify_task(call: ToolContext[KosmosGateway], task_id: int) -> Task:
    """Return the task that Claude saw under `task_id`, with its matter. Refuse if a row of that id may be forged."""
    listed_tasks = call.client.listed_tasks
    rows = {matter_id: tasks[task_id] for matter_id, tasks in listed_tasks.items() if task_id in tasks}
    rows = {matter_id: row for matter_id, row in rows.items() if not matter_id or call.rules.allows_matter(matter_id)}
    if not rows:
        raise build_input_error(
            "Casekey has not seen this task, so it cannot show which it is. Read its matter's tasks first."
        )
    for matter_id in filter(None, list(rows)):  # it may have been edited or moved since it was listed
        tasks = await call.client.read_rows(matter_id, TASKS)
        if current := next((row for row in tasks.rows if row.id == task_id), None):
            rows[matter_id] = current
        elif tasks.unparsed_rows:
            raise UnknownLayoutError("list of tasks", "it cannot tell which task this is, and sent nothing")
        elif tasks.is_complete:
            del rows[matter_id]
    if not rows:
        raise build_input_error("this task has been moved or deleted since it was listed. Read the tasks again.")
    forged_row_error = build_input_error(
        f"a row listed as [task:{task_id}] may be text inside another task, and not that task. The user can complete "
        "it in Kosmos."
    )
    if records := call.client.records:
        lookup = await records.read_task(task_id)
        if lookup.unparsed_rows:
            raise UnknownLayoutError(f"record of task {task_id}", "it cannot confirm which task this is")
        if not lookup.rows:
            raise forged_row_error
        task = lookup.rows[0]
        if not all(
            key in (None, task.matter_id) and row.has_description(task.description) for key, row in rows.items()
        ):
            raise forged_row_error
    else:
        (listed_matter_id, task), *other_rows = rows.items()
        if other_rows or not task.is_verified or await _is_listed_elsewhere(call, task_id, listed_matter_id):
            raise forged_row_error
        task = replace(task, matter_id=listed_matter_id, matter_name=await fetch_matter_name(call, listed_matter_id))
    call.require_matter(task.matter_id)
    return task


async def _is_listed_elsewhere(call: ToolContext[KosmosGateway], task_id: int, matter_id: int | None) -> bool:
    """Look for `task_id` in the other open matters, for a limited time. The JSON API has no better confirmation."""
    if next(iter(call.client.listed_tasks[matter_id])) == task_id:  # no text precedes the first row
        return False
    with open_scan(call, CONFIRMATION_TIME_FRACTION) as scan:
        matters = [
            matter for matter in (await list_allowed_matters(call))[0] if matter.is_open and matter.id != matter_id
        ]
        scan.set_matters(matters)
        await scan.read_sections({matter.id: [TASKS] for matter in matters})
    sections = filter(None, (scan.get_section(matter.id, TASKS) for matter in matters))
    return any(task.id == task_id for tasks in sections for task in tasks.rows)
