"""Help for the current page, and the support contact."""

from desktop import __version__
from desktop.facade.status import Problem
from desktop.ui.context import AppContext
from desktop.ui.flows.flow import Flow
from desktop.ui.widgets import (
    Label,
    LayoutItem,
    create_button,
    create_card,
    create_column,
    create_copy_button,
    create_row,
)

_ANSWERS = {
    "set-up": {
        "Where do I find the address?": "Open Kosmos in your browser, at any page, and copy the address bar.",
        "What is a token?": "A password for programs. With it Claude sees what you can see, and no more. "
        "Casekey fetches it with you, and keeps it in this computer's keychain.",
    },
    "home": {
        "Where do I ask my questions?": "In Claude itself. Casekey is the link between Claude and your firm's records.",
        "Pause, or revoke?": "Pause stops Claude until you resume. Revoke, under More, erases your token here.",
        "Can I close this window?": "Yes. Claude can still read, but changes need Casekey to be running.",
    },
    "access": {
        "When does a change apply?": "From Claude's next request. What Claude has already read stays in that chat.",
        "Why is something locked?": "Your firm has set a limit. You can be stricter than it, but not looser.",
    },
    "activity": {
        "Why is there a number in place of a name?": "Names are looked up, never stored. One that is walled off, or "
        "that cannot be looked up just now, keeps its number.",
        "What does “Sent, no reply” mean?": "A change was sent and no answer came. Look whether it was saved.",
    },
    "admin": {"Do I need this page?": "No. It is for whoever looks after your firm's computers."},
    "doctor": {"What is in the report for IT?": "Each check and its result. It holds no token and no client's name."},
    "settings": {"Do I need a proxy or a certificate?": "Only if IT has given you one. Most offices need neither."},
}


class HelpDialog(Flow):
    def __init__(self, app: AppContext, page: str) -> None:
        super().__init__(app)
        answers = [
            create_column(Label(question, "strong"), Label(answer), spacing=2)
            for question, answer in _ANSWERS[page].items()
        ]
        policy = app.overview.policy
        support_items: list[LayoutItem] = [
            Label(f"Send {policy.organization} a report. It holds no token and no client's name.")
        ]
        if contact := policy.support_contact:
            support_items.append(
                create_row(
                    Label(contact, "strong"), create_copy_button("the contact", lambda: contact), stretch_index=0
                )
            )
        support_items.append(create_row(create_button("Copy report for IT", self._copy_report), None))
        self.stage_label = f"Casekey {__version__}"
        self.show_step(
            "Help",
            *answers,
            create_card("Still stuck?", *support_items),
            buttons=[create_button("Close", self.accept, "primary")],
        )

    def _copy_report(self) -> None:
        self.accept()
        self.app.run_fix(Problem("", "", "ask-it"))
