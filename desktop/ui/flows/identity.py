"""The step that confirms a credential that belongs, or may belong, to another user."""

from collections.abc import Callable
from functools import partial

from desktop.facade.identity import IdentityAnswer, IdentityQuestion
from desktop.ui.flows.flow import Flow
from desktop.ui.widgets import Label, create_button


def prompt_for_identity(
    flow: Flow, question: IdentityQuestion | None, on_answer: Callable[[IdentityAnswer | None], object]
) -> None:
    """Call `on_answer`, at once if there is no `question`. Cancel closes `flow`, which must discard the credential."""
    if not question:
        on_answer(None)
        return
    answers: dict[str, IdentityAnswer] = {"Use it": "other person"}
    if not question.is_mismatch:
        answers = {"No, but use it": "other person", "Yes, the same person": "same person"}
    buttons = [create_button(label, partial(on_answer, answer)) for label, answer in answers.items()]
    flow.show_step(
        question.title,
        Label(question.message),
        buttons=[create_button("Cancel", flow.reject), *buttons],
        icon_name="attention",
    )
