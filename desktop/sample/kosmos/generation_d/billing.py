"""Generation D's text for rates, activity, the ledger, trust and invoices."""

from desktop.sample.kosmos.call import Call
from desktop.sample.kosmos.data import Data
from desktop.sample.kosmos.generation_d.rows import format_charge_row, format_charge_text
from desktop.sample.kosmos.layout import dollars, listing, optional
from desktop.sample.kosmos.money import (
    BLOCK_TITLES,
    BY_DATE,
    get_invoice_total,
    get_unbilled_total,
    list_invoice_charges,
    sum_charges,
)
from desktop.sample.kosmos.records import Charge, Invoice, Matter

_UNSENT_STATUSES = ("Draft", "Approved")
_TOTAL_TEMPLATES = {
    "time": "Total: {hours:.1f}h, {amount} in non-comp fees",
    "expense": "Total: {amount} in non-comp expenses",
    "flat": "",
}


def _group_by_kind(charges: list[Charge]) -> dict[str, list[Charge]]:
    return {kind: [charge for charge in charges if charge.kind == kind] for kind in BLOCK_TITLES}


def format_rates(call: Call, matter: Matter) -> str:
    """A user's own default rate is not listed."""
    users = call.data.users
    lines = [f"Billing type: {matter.billing}"]
    if matter.flat_fee:
        lines.append(f"Flat fee: {dollars(matter.flat_fee)}")
    rows = (f"{users[login].capitalized_name}: ${rate}/hr" for login, rate in matter.rates.items())
    return "\n".join([*lines, listing(rows, "hourly rates", "Rates for this matter:")])


def format_activity(call: Call, matter: Matter) -> str:
    """Rows are ordered by date only, so the last entry of a day is not that day's first row."""
    ordered_charges = sorted(call.data.charges.of(matter.id), key=lambda charge: charge.date, reverse=True)
    blocks = []
    for kind, charges in _group_by_kind(ordered_charges).items():
        if charges:
            hours = sum(charge.hours for charge in charges)
            total = _TOTAL_TEMPLATES[kind].format(hours=hours, amount=dollars(sum_charges(charges)))
            rows = (format_charge_row(call.data, charge) for charge in charges)
            blocks.append(listing(rows, kind, f"{BLOCK_TITLES[kind]}:", total))
    return "\n\n".join(blocks) or "No activity."


def _list_transactions(data: Data, matter: Matter) -> list[tuple[str, float]]:
    """Return the label and signed amount of each sent invoice and each payment, oldest first."""
    transactions = [
        (f"[{payment.date}] Credit: Payment by {payment.method} {dollars(payment.amount)}", -payment.amount)
        for payment in data.payments.of(matter.id)
    ]
    for invoice in data.invoices.of(matter.id):
        if invoice.status not in _UNSENT_STATUSES:
            total = get_invoice_total(data, invoice)
            label = f"[inv:{invoice.id}] Invoice {invoice.id} {dollars(total)} ({invoice.status})"
            transactions.append((f"[{invoice.date}] Charge: {label}", total))
    return sorted(transactions)


def _list_unsent_invoices(data: Data, matter: Matter) -> list[Invoice]:
    return [invoice for invoice in data.invoices.of(matter.id) if invoice.status in _UNSENT_STATUSES]


def _get_work_in_progress(data: Data, matter: Matter) -> float:
    unsent_total = sum(get_invoice_total(data, invoice) for invoice in _list_unsent_invoices(data, matter))
    return get_unbilled_total(data, matter) + unsent_total


def format_ledger(call: Call, matter: Matter) -> str:
    data = call.data
    balance, rows = 0.0, []
    for label, amount in _list_transactions(data, matter):
        balance += amount
        rows.append(f"{label} | balance {dollars(balance)}")
    unsent_rows = "".join(
        f"\n- [inv:{invoice.id}] Invoice {invoice.id} ({invoice.status}, dated {invoice.date}) "
        + dollars(get_invoice_total(data, invoice))
        for invoice in _list_unsent_invoices(data, matter)
    )
    blocks = [
        listing(rows, "ledger transactions", "Ledger (sent invoices, payments and credits):"),
        f"Balance due: {dollars(balance)}\n"
        f"Payments received: {dollars(sum(payment.amount for payment in data.payments.of(matter.id)))}\n"
        f"Credits: {dollars(0)}\n"
        f"Work in progress (with unsent invoices): {dollars(_get_work_in_progress(data, matter))}",
        optional("Invoices not yet sent:{}", unsent_rows),
        "Use read_invoice to open an invoice.",
    ]
    return "\n\n".join(filter(None, blocks))


def format_trust(call: Call, matter: Matter) -> str:
    data = call.data
    if not matter.client_id:
        return "No client, so no trust account."
    entries = sorted((entry for entry in data.trust.values() if entry.client_id == matter.client_id), key=BY_DATE)
    balance = sum(entry.amount for entry in entries)
    confirmed = sum(entry.amount for entry in entries if entry.confirmed)
    available = balance - sum(
        _get_work_in_progress(data, other) + sum(amount for _, amount in _list_transactions(data, other))
        for other in data.matters.values()
        if other.client_id == matter.client_id
    )
    severity = "no trust held" if balance <= 0 else "running low" if available < balance / 4 else "ok"
    if available < 0:
        severity = "in deficit"
    rows = (
        f"[{entry.date}] {'Deposit' if entry.amount > 0 else 'Withdrawal'} {dollars(abs(entry.amount))} "
        f"by {entry.method}: {entry.description}{'' if entry.confirmed else ' [unconfirmed]'}"
        for entry in entries
    )
    return (
        f"Trust figures cover all matters of {data.client_name(matter)}.\n"
        f"Trust balance: {dollars(balance)} (confirmed {dollars(confirmed)})\n"
        f"Trust available after debts and unbilled work: {dollars(available)} ({severity})\n"
    ) + listing(rows, "trust transactions", "Transactions:")


def format_invoice(data: Data, invoice: Invoice) -> str:
    """An invoice's rows have no handles and no categories."""
    charges_by_kind = _group_by_kind(list_invoice_charges(data, invoice))
    total = get_invoice_total(data, invoice)
    paid = sum(payment.amount for payment in data.payments.values() if payment.invoice_id == invoice.id)
    lines = [
        f"**Invoice #{invoice.id}** — {invoice.status}",
        f"Period covered: through {invoice.date}",
        f"Date issued: {invoice.date}",
    ]
    blocks = []
    for label, (kind, charges) in zip(("Fees", "Expenses", "Flat fees"), charges_by_kind.items(), strict=True):
        net, gross = sum_charges(charges), sum(charge.value for charge in charges)
        lines.append(f"{label}: {dollars(net)} (gross {dollars(gross)}, comp {dollars(gross - net)})")
        if charges:
            rows = (f"[{charge.date}] {format_charge_text(data, charge)}" for charge in charges)
            blocks.append(listing(rows, kind, f"{BLOCK_TITLES[kind]}:"))
    if invoice.discount:
        lines.append(f"Discount: {dollars(invoice.discount)}")
    lines += [
        f"Total: {dollars(total)}",
        f"Balance remaining: {dollars(total - paid)}",
        "Line items: {} time, {} expense, {} flat fee".format(*map(len, charges_by_kind.values())),
    ]
    return "\n\n".join(["\n".join(lines), *(blocks or ["No line items."])])
