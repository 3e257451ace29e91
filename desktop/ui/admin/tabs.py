"""Tabs whose pages are created when first shown."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QEvent
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from desktop.ui import theme
from desktop.ui.widgets import update_tab_order


class LazyTabs(QStackedWidget):
    """The stack of pages. The owner adds `bar` to its own layout."""

    def __init__(self, factories: Mapping[str, Callable[[], QWidget]]) -> None:
        super().__init__()
        self._factories, self._pages = factories, dict[str, QWidget]()
        self.bar = QTabBar()
        self.bar.setAccessibleName("Sections")
        self.bar.setExpanding(False)
        self.bar.setDrawBase(False)
        self.bar.setUsesScrollButtons(False)
        for name in factories:
            self.bar.addTab(name)
        self.bar.currentChanged.connect(self._show_current_tab)
        self._apply_style()

    @property
    def current_title(self) -> str:
        return list(self._factories)[self.bar.currentIndex()]

    def set_tab_visible(self, index: int, is_visible: bool) -> None:
        if self.bar.isTabVisible(index) != is_visible:
            self.bar.setTabVisible(index, is_visible)
            self.bar.updateGeometry()

    def showEvent(self, event: QShowEvent) -> None:
        self._show_current_tab()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._apply_style()
        super().changeEvent(event)

    def _show_current_tab(self) -> None:
        if self.current_title not in self._pages:
            self._pages[self.current_title] = self._factories[self.current_title]()
            self.addWidget(self._pages[self.current_title])
        self.setCurrentWidget(self._pages[self.current_title])
        update_tab_order(self.window())

    def _apply_style(self) -> None:
        text, muted, accent = (theme.get_color(tone).name() for tone in ("text", "muted", "accent"))
        self.bar.setStyleSheet(
            f"""QTabBar::tab {{ background: transparent; color: {muted}; font-weight: 600; padding: 6px 2px;
                    margin-right: 20px; border-bottom: 2px solid transparent; }}
                QTabBar::tab:hover {{ color: {text}; }}
                QTabBar::tab:selected {{ color: {accent}; border-bottom-color: {accent}; }}"""
        )
