"""Batch tools that add several facts, tasks or time entries in one call."""

from desktop.services.interface.batch import create_batch_tool
from desktop.services.kosmos.tools.facts import add_fact
from desktop.services.kosmos.tools.tasks import add_task
from desktop.services.kosmos.tools.time_entries import add_time_entry

add_facts = create_batch_tool(
    add_fact, "add_facts", "Add several facts to the timeline", "facts", common=("matter_id",)
)
add_tasks = create_batch_tool(add_task, "add_tasks", "Add several tasks", "tasks")
add_time_entries = create_batch_tool(add_time_entry, "add_time_entries", "Record several time entries", "entries")
