"""The text of the sections about money, and of an invoice."""

from datetime import timedelta
from operator import attrgetter

from desktop.sample.kosmos.call import Call
from desktop.sample.kosmos.data import Data
from desktop.sample.kosmos.layout import dollars, listing, optional
from desktop.sample.kosmos.records import Charge, Invoice, Matter

BY_DATE = attrgetter("date", "id")
BLOCK_TITLES = {"time": "Time entries", "expense": "Expenses", "flat": "Flat fees"}


def sum_charges(charges: list[Charge]) -> float:
    return sum(charge.value for charge in charges if not charge.comp)


def list_invoice_charges(data: Data, invoice: Invoice) -> list[Charge]:
    return sorted((c for c in data.charges.values() if c.invoice_id == invoice.id), key=BY_DATE)


def get_invoice_total(data: Data, invoice: Invoice) -> float:
    return sum_charges(list_invoice_charges(data, invoice)) - invoice.discount


def get_unbilled_total(data: Data, matter: Matter) -> float:
    return sum_charges([charge for charge in data.charges.of(matter.id) if not charge.invoice_id])


def _charge_row(data: Data, charge: Charge) -> str:
    row = f"[{charge.date}] {optional('[{}] ', charge.category)}{charge.description}"
    price, invoice_status = f"({dollars(charge.value)})", ""
    if charge.kind == "time":
        price = f"— {charge.hours:.1f}h @ ${charge.rate}/hr {price} by {data.users[charge.user].name}"
        if charge.invoice_id:
            invoice_status = f", {data.invoices[charge.invoice_id].status.upper()}"
    invoice = f" [Invoice #{charge.invoice_id}{invoice_status}]" if charge.invoice_id else ""
    return f"{row} {price}{' [COMP]' if charge.comp else ''}{invoice}"


def _charge_blocks(data: Data, charges: list[Charge]) -> list[str]:
    blocks = []
    for kind, title in BLOCK_TITLES.items():
        if chosen := [charge for charge in charges if charge.kind == kind]:
            total = "" if kind == "flat" else f"Total: {dollars(sum_charges(chosen))}"
            blocks.append(listing((_charge_row(data, charge) for charge in chosen), kind, f"{title}:", total))
    return blocks


def rates(call: Call, matter: Matter) -> str:
    users = call.data.users
    lines = [f"Billing type: {matter.billing}"]
    if matter.flat_fee:
        lines.append(f"Flat fee: {dollars(matter.flat_fee)}")
    if matter.rates:
        lines += [
            "Matter rates:",
            *(f"- {users[who].name}: ${rate}/hr" for who, rate in matter.rates.items()),
        ]
    return "\n".join([*lines, "Firm rates:", *(f"- {user.name}: ${user.rate}/hr" for user in users.values())])


def activity(call: Call, matter: Matter) -> str:
    charges = sorted(call.data.charges.of(matter.id), key=BY_DATE, reverse=True)
    return "\n\n".join(_charge_blocks(call.data, charges)) or "No activity."


def settlement(call: Call, matter: Matter) -> str:
    entries = sorted(call.data.settlements.of(matter.id), key=BY_DATE, reverse=True)
    rows = (f"[{e.date}] {e.kind}: {dollars(e.amount)}{optional(' - {}', e.notes)}" for e in entries)
    return listing(rows, "settlement entries")


def ledger(call: Call, matter: Matter) -> str:
    data = call.data
    invoices, payments = data.invoices.of(matter.id), data.payments.of(matter.id)
    entries = [(p.date, -p.amount, f"Payment: {p.method} {dollars(p.amount)}") for p in payments]
    unsent = []
    for invoice in invoices:
        total = get_invoice_total(data, invoice)
        label = f"[inv:{invoice.id}] Invoice {invoice.id} {dollars(total)} ({invoice.status})"
        if invoice.status == "Draft":
            unsent.append(f"- {label}")
        else:
            entries.append((invoice.date, total, f"Charge: {label}"))
    balance, rows = 0.0, []
    for day, amount, label in sorted(entries):
        balance += amount
        rows.append(f"[{day}] {label} | balance {dollars(balance)}")
    lines = [
        listing(rows, "ledger transactions", "Transactions (read_invoice opens an invoice):"),
        f"Balance due: {dollars(balance)}",
        f"Payments: {dollars(sum(payment.amount for payment in payments))}",
        f"Credits: {dollars(0)}",
        f"Work in progress: {dollars(get_unbilled_total(data, matter))}",
    ]
    return "\n".join([*lines, "Unsent invoices:", *unsent] if unsent else lines)


def trust(call: Call, matter: Matter) -> str:
    data = call.data
    entries = sorted((e for e in data.trust.values() if e.client_id == matter.client_id), key=BY_DATE)
    confirmed = sum(entry.amount for entry in entries if entry.confirmed)
    unbilled = sum(get_unbilled_total(data, m) for m in data.matters.values() if m.client_id == matter.client_id)
    balance = sum(entry.amount for entry in entries)
    figures = (
        f"Trust balance (all matters of {data.client_name(matter)}): {dollars(balance)}\n"
        f"Confirmed balance: {dollars(confirmed)}\nAvailable: {dollars(confirmed - unbilled)}\nTransactions:"
    )
    rows = (
        f"[{e.date}] {'Deposit' if e.amount > 0 else 'Withdrawal'} {dollars(abs(e.amount))} by {e.method}: "
        f"{e.description}{'' if e.confirmed else ' [unconfirmed]'}"
        for e in entries
    )
    return listing(rows, "trust transactions", figures)


def invoice_text(data: Data, invoice: Invoice) -> str:
    charges = list_invoice_charges(data, invoice)
    expenses = sum_charges([charge for charge in charges if charge.kind == "expense"])
    total = get_invoice_total(data, invoice)
    paid = sum(payment.amount for payment in data.payments.values() if payment.invoice_id == invoice.id)
    head = [
        f"**Invoice #{invoice.id}** ({invoice.status})",
        f"Issued: {invoice.date}",
        f"Due: {invoice.date + timedelta(days=30)}",
        f"Fees: {dollars(sum_charges(charges) - expenses)}",
        f"Expenses: {dollars(expenses)}",
        f"Discount: {dollars(invoice.discount)}",
        f"Total: {dollars(total)}",
        f"Balance: {dollars(total - paid)}",
    ]
    return "\n\n".join(["\n".join(head), *_charge_blocks(data, charges)])
