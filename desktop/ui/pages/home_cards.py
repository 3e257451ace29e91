"""The Home page's cards: pending changes, recent activity and suggested questions."""

from functools import partial

from PySide6.QtWidgets import QFrame, QPushButton, QSizePolicy, QWidget

from desktop.facade.activity import list_recent_calls
from desktop.facade.names import Record
from desktop.facade.profile import Demo
from desktop.facade.suggestions import suggest_questions
from desktop.facade.types import Row
from desktop.ui import formatting
from desktop.ui.activity_labels import format_action, format_outcome, format_subject
from desktop.ui.background import ignore_result, run_in_background
from desktop.ui.context import AppContext
from desktop.ui.widgets import (
    ContentSlot,
    ElidedLabel,
    Label,
    LayoutItem,
    SvgIcon,
    copy_text,
    create_button,
    create_card,
    create_column,
    create_divided_column,
    create_frame,
    create_row,
)

RECENT_CALL_COUNT = 5


class PendingChangesCard(QFrame):
    def __init__(self, app: AppContext) -> None:
        super().__init__()
        self._app, self._count_label = app, Label(role="heading")
        texts = create_column(self._count_label, Label("Nothing is saved until you say so."), spacing=2)
        self.setProperty("role", "accent")
        review_button = create_button("Review…", app.review.open, "primary")
        self.setLayout(create_row(SvgIcon("waiting", 28), texts, review_button, spacing=14, margin=16, stretch_index=1))
        app.review.changed.connect(self.refresh_content)

    def refresh_content(self) -> None:
        row_count = self._app.review.waiting
        self._count_label.setText(
            f"{formatting.format_count(row_count, 'change')} {'is' if row_count == 1 else 'are'} waiting for you"
        )
        self.setVisible(bool(row_count))


class RecentActivityCard(QFrame):
    def __init__(self, app: AppContext) -> None:
        super().__init__()
        self._app, self._body = app, ContentSlot()
        self.rows: list[Row] | None = None
        self._rendered_state: object = None
        self.setProperty("role", "card")
        see_all_link = create_button("See all", lambda: app.open("activity"), "link")
        self.setLayout(
            create_column(
                create_row(Label("What Claude did lately", "heading"), see_all_link, stretch_index=0),
                self._body,
                margin=16,
            )
        )
        app.name_cache.changed.connect(self._render_rows)

    def refresh_content(self) -> None:
        def store_result(rows: list[Row]) -> None:
            self.rows = rows
            self._render_rows()

        # The Activity page reports failures.
        run_in_background(
            self, lambda: list_recent_calls(self._app.home, RECENT_CALL_COUNT), store_result, ignore_result
        )

    def _render_rows(self) -> None:
        if self.rows is None or not self.isVisible():
            return
        lines = [
            (call, format_subject(call, self._app.name_cache), formatting.format_list_time(call.time))
            for call in self.rows
        ]
        if lines != self._rendered_state:
            self._rendered_state = lines
            empty_label = Label("Nothing yet. Each of Claude's requests will show here.", "muted")
            self._body.set_content(
                create_frame(create_divided_column(*(self._create_call_row(*line) for line in lines)))
                if lines
                else empty_label
            )

    def _create_call_row(self, call: Row, subject: str, time_text: str) -> LayoutItem:
        action = ElidedLabel(format_action(call))
        action.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)
        action.setFixedWidth(self.fontMetrics().horizontalAdvance("Compare documents") + 8)
        items: list[LayoutItem] = [action, ElidedLabel(subject, "muted")]
        if call.outcome != "allowed":
            role = "badge" if call.outcome == "approved" else "caution"
            items.append(Label(format_outcome(call), role, wrap=False))
        return create_row(*items, Label(time_text, "muted", wrap=False), spacing=12, stretch_index=1)


class SuggestionsCard(ContentSlot):
    def __init__(self, app: AppContext) -> None:
        super().__init__()
        self._app = app
        self._inputs: object = None
        self._rendered_state: list[str] = []

    def refresh_content(self, recent_rows: list[Row]) -> None:
        now = self._app.overview
        connections, matter = list(now.settings.connections.values()), self._find_matter_name(recent_rows)
        if self._inputs != (inputs := (connections, now.policy.limits, matter)):
            self._inputs = inputs
            job = partial(suggest_questions, connections, now.policy.limits, matter)
            run_in_background(self, job, partial(self._show_questions, inputs), ignore_result)

    def _find_matter_name(self, recent_rows: list[Row]) -> str:
        """Return the name of the most recently used allowed matter, else of any allowed matter, else ""."""
        app = self._app
        for connection in filter(None, map(app.name_cache.get_matter_connection, app.overview.settings.connections)):
            recent_matter_ids = [
                matter_id for call in recent_rows if call.connection == connection.name for matter_id in call.matter_ids
            ]
            rules = connection.get_effective_rules(app.overview.policy.limits)
            cached_matters = app.name_cache.get_cached_names(
                connection.name, Record("matter", next(filter(rules.allows_matter, recent_matter_ids), 0))
            ).matters
            for matter_id in (*recent_matter_ids, *cached_matters):
                if matter_id in cached_matters and rules.allows_matter(matter_id):
                    return app.name_cache.get_display_name(connection.name, Record("matter", matter_id))
        return ""

    def _show_questions(self, inputs: object, questions: list[str]) -> None:
        if inputs == self._inputs and questions != self._rendered_state:
            self._rendered_state = questions
            self.set_content(
                create_card(
                    "Questions to try in Claude", create_divided_column(*map(self._create_question_row, questions))
                )
                if questions
                else None
            )

    def _create_question_row(self, question: str) -> LayoutItem:
        link: QPushButton = create_button("Copy", lambda: copy_text(question, link), "link")
        link.setAccessibleName(f"Copy “{question}”")
        return create_row(SvgIcon("question", 16), ElidedLabel(question), link, spacing=10, stretch_index=1)


def create_try_it_card(app: AppContext, name: str) -> QWidget:
    def start_demo(demo: Demo) -> None:
        from desktop.ui.flows.try_it import TryItDialog

        app.show_dialog(f"try {demo.tool}", lambda: TryItDialog(app, name, demo))

    return create_card(
        "Try it",
        Label("No Claude is needed. Each button makes the real request that Claude would.", "muted"),
        create_row(*(create_button(demo.title, partial(start_demo, demo)) for demo in app.profile.demos), None),
    )
