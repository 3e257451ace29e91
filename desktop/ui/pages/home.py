"""The Home page: status, pending changes, recent activity and suggestions. Rare actions are in a menu."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QMenu

from desktop.facade.status import ConnectionStatus
from desktop.facade.types import get_credential
from desktop.ui import formatting, theme
from desktop.ui.context import AppContext
from desktop.ui.notices import create_notice
from desktop.ui.pages.home_cards import PendingChangesCard, RecentActivityCard, SuggestionsCard, create_try_it_card
from desktop.ui.pages.page import Page
from desktop.ui.widgets import (
    ContentSlot,
    Label,
    LayoutItem,
    SvgIcon,
    announce_text,
    create_button,
    create_column,
    create_frame,
    create_icon_row,
    create_row,
    escape_mnemonics,
    set_role,
)

POLL_INTERVAL_MS = 3000  # polled only while the page is visible
SUGGESTION_DELAY_MS = 150  # building the suggestions loads every tool, so it follows the paint


class HomePage(Page):
    has_switches = False

    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self._icon, self._headline, self._summary_label = (
            SvgIcon("connected", 44),
            Label(role="title"),
            Label(role="muted"),
        )
        self._pause_button = create_button(
            "Pause access", lambda: app.set_paused(None, not app.overview.status.is_paused)
        )
        self.menu = QMenu(self)
        self.menu.aboutToShow.connect(self._fill_menu)
        more_button = create_button(
            "More ", lambda: self.menu.popup(more_button.mapToGlobal(more_button.rect().bottomLeft()))
        )
        more_button.setAccessibleName("More")
        more_button.setIcon(theme.create_icon("chevron", sizes=(24,)))
        more_button.setIconSize(QSize(10, 10))
        more_button.setLayoutDirection(Qt.LayoutDirection.RightToLeft)  # puts the icon after the label
        self._problems, self._try_it = ContentSlot(), ContentSlot()
        self._pending_changes, self._recent_activity, self._questions = (
            PendingChangesCard(app),
            RecentActivityCard(app),
            SuggestionsCard(app),
        )
        self._rendered_state: object = None
        top = create_icon_row(
            self._icon,
            create_column(
                create_row(self._headline, self._pause_button, more_button, stretch_index=0),
                self._summary_label,
                spacing=0,
            ),
        )
        top.setSpacing(14)
        self.set_up_layout(
            top, self._problems, self._pending_changes, self._try_it, self._recent_activity, self._questions, None
        )
        self._poll_timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._recent_activity.refresh_content)
        self._suggestion_timer = QTimer(self, singleShot=True, interval=SUGGESTION_DELAY_MS)
        self._suggestion_timer.timeout.connect(self._suggest_questions)
        app.name_cache.changed.connect(self._suggest_questions)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._poll_timer.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self._poll_timer.stop()

    def refresh_content(self) -> None:
        status = self.app.overview.status
        self._icon.set_icon(theme.STATE_ICON_NAMES[status.state])
        if self._headline.text() != status.headline:
            self._headline.setText(status.headline)
            announce_text(self, status.headline)
        self._summary_label.set_text_or_hide("\n".join(map(self._format_summary, status.connections)))
        self._pause_button.setText("Resume access" if status.is_paused else "Pause access")
        if self._pause_button.property("role") != (role := "primary" if status.is_paused else ""):
            self.style().polish(set_role(self._pause_button, role))  # only on a change: the first use of QStyle is slow
        self._pause_button.setVisible(bool(status.connections))
        self._show_problems()
        self._pending_changes.refresh_content()
        self._recent_activity.refresh_content()
        self._suggestion_timer.start()

    def _suggest_questions(self) -> None:
        if self.isVisible() and self.app.overview.status.state == "connected":
            self._questions.refresh_content(self._recent_activity.rows or [])
        self._questions.setVisible(bool(self._questions.content) and self.app.overview.status.state == "connected")

    def _format_summary(self, status: ConnectionStatus) -> str:
        now = self.app.overview
        if not (connection := now.settings.connections.get(status.name)):
            return status.label
        rules = connection.get_effective_rules(now.policy.limits)
        has_restrictions = rules.has_matter_restrictions and self.app.name_cache.get_matter_connection(status.name)
        details = [formatting.truncate_text(status.user, 40)]
        if status.state == "paused":
            details.append("Refused until you resume" if now.status.is_paused else "Paused")
        else:
            details += [
                formatting.WRITE_MODE_LABELS[rules.writes],
                "Some matters walled off" if has_restrictions else "",
            ]
        label_prefix = f"{status.label}: " if len(now.status.connections) > 1 else ""
        return label_prefix + "  ·  ".join(filter(None, details))

    def _show_problems(self) -> None:
        """Rebuild only on a change, to keep the buttons in place for the click that activated the window."""
        app, status = self.app, self.app.overview.status
        candidates = [
            status.problem,
            *(connection_status.problem for connection_status in status.connections),
            *status.reminders,
        ]
        problems = list(filter(None, dict.fromkeys(candidates)))
        matter_connection_name = next(
            filter(app.name_cache.get_matter_connection, app.overview.settings.connections), None
        )
        if self._rendered_state == (state := (problems, status.pending, matter_connection_name)):
            return
        self._rendered_state = state
        items: list[LayoutItem] = [
            create_notice("attention", problem.title, problem.advice, problem.details, app.create_fix_button(problem))
            for problem in problems
        ]
        if status.pending and not status.problem:
            items.append(
                create_notice("note", "A change to Claude's settings is waiting. It is made when Claude closes.")
            )
        self._problems.set_content(create_frame(create_column(*items, spacing=14)) if items else None)
        self._try_it.set_content(
            create_try_it_card(app, matter_connection_name) if matter_connection_name and app.profile.demos else None
        )

    def _fill_menu(self) -> None:
        def add_action(text: str, action: Callable[[], object]) -> None:
            self.menu.addAction(escape_mnemonics(text)).triggered.connect(lambda: action())

        app, connections = self.app, self.app.overview.settings.connections
        self.menu.clear()
        for name, connection in connections.items():
            label_prefix = f"{connection.label}: " if len(connections) > 1 else ""
            if app.name_cache.get_matter_connection(name):
                add_action(
                    f"{label_prefix}Copy instructions for a Claude Project…",
                    partial(self._open_project_instructions, name),
                )
            if label_prefix:
                is_active = app.overview.status.is_active(name)
                add_action(
                    f"{label_prefix}{'Pause' if is_active else 'Resume'}", partial(app.set_paused, name, is_active)
                )
            add_action(
                f"{label_prefix}{formatting.FIX_LABELS[get_credential(connection).renewal]}",
                partial(app.replace_token, name),
            )
            add_action(f"{label_prefix}Revoke access…", partial(app.revoke, name))
            self.menu.addSeparator()
        if app.review.rows:
            add_action("Open the review list…", app.review.open)
        if connections:
            add_action("Add a connection…", app.add_connection)
            if self.home.has_scratch_claude:
                add_action("Try it in my Claude…", lambda: app.open_repair_dialog("try-in-claude"))
        add_action("Quit Casekey…", app.confirm_quit)

    def _open_project_instructions(self, name: str) -> None:
        from desktop.ui.flows.matters import ProjectInstructionsDialog

        connection = self.app.overview.settings.connection(name)
        self.app.show_dialog(f"project {name}", lambda: ProjectInstructionsDialog(self.app, connection))
