"""Rows that both a matter's sections and the list tools print. User text is not escaped, as in Kosmos."""

from desktop.sample.kosmos.data import Data
from desktop.sample.kosmos.layout import dollars, optional
from desktop.sample.kosmos.records import Charge, Event, Task


def format_event_time(event: Event) -> str:
    times = f" {event.start_time:%H:%M}{optional('-{:%H:%M}', event.end_time)}" if event.start_time else ""
    return f"{event.date}{optional(' through {}', event.end_date)}{times}"


def format_party_and_location(event: Event) -> str:
    return optional(" with {}", event.party) + optional(" ({})", event.location)


def format_event_row(data: Data, event: Event) -> str:
    status = data.get_event_status(event)
    return (
        f"[event:{event.id}] [{format_event_time(event)}] {event.description or 'Untitled'}"
        + format_party_and_location(event)
        + ("" if status == "Pending" else optional(" [{}]", status))
    )


def format_task_row(task: Task) -> str:
    return f"[task:{task.id}] [{task.status}] P{task.importance}: {task.description}{optional(' (Due: {})', task.due)}"


def format_charge_text(data: Data, charge: Charge, include_author: bool = True) -> str:
    """Return the description and price of `charge`, with its author and its `[COMP]` flag."""
    price = f"({dollars(charge.value)})"
    if charge.kind == "time":
        author = f" by {data.users[charge.user].name}" if include_author else ""
        price = f"— {charge.hours:.1f}h @ ${charge.rate}/hr {price}{author}"
    return f"{charge.description} {price}{' [COMP]' if charge.comp else ''}"


def format_charge_row(data: Data, charge: Charge, include_author: bool = True) -> str:
    """Return the `activity` row of `charge`. Only time entries have a handle and an invoice status."""
    row = f"[{charge.date}]{optional(' [{}]', charge.category)} {format_charge_text(data, charge, include_author)}"
    if charge.kind != "time":
        return row + optional(" [Invoice #{}]", charge.invoice_id)
    row = f"[time:{charge.id}] {row}{' [NEEDS APPROVAL]' if charge.needs_approval else ''}"
    if charge.invoice_id:
        row += f" [Invoice #{charge.invoice_id}, {data.invoices[charge.invoice_id].status.upper()}]"
    return row
