"""Helpers shared by the activity tables and their filters."""

from PySide6.QtCore import QAbstractItemModel, Qt
from PySide6.QtWidgets import QAbstractItemView, QComboBox, QTableView

from desktop.ui.widgets import set_role


def set_up_table(table: QTableView, name: str, model: QAbstractItemModel, row_padding: int) -> None:
    """Configure `table` for single-line rows and single-row selection."""
    set_role(table, "list").setAccessibleName(name)
    table.setModel(model)
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setTabKeyNavigation(False)
    table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + row_padding)
    table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    table.horizontalHeader().setHighlightSections(False)


def create_filter_combo_box(name: str, options: dict[str, object]) -> QComboBox:
    combo_box = QComboBox()
    combo_box.setAccessibleName(name)
    for text, value in options.items():
        combo_box.addItem(text, value)
    return combo_box
