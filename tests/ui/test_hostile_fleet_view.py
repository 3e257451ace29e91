"""The fleet view, on a report directory of mutated reports."""

import random

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextDocumentFragment
from PySide6.QtWidgets import QLabel

from desktop.ui.admin.fleet import FleetView
from tests.faults.test_under_load import SCALE
from tests.support.fleet import write_computer_report
from tests.support.fuzzed_fleet import write_fuzzed_report
from tests.ui.driver import wait_until


def test_mutated_reports_are_all_listed_as_plain_text(tmp_path, set_policy, start_app, qtbot):
    (report_directory := tmp_path / "share").mkdir()
    set_policy(report_folder=str(report_directory))
    rng, hostile_count = random.Random(1), 20 * SCALE
    for index in range(hostile_count):
        write_fuzzed_report(report_directory, index, rng)
    write_computer_report(report_directory, "ana", rows=[{}])
    qtbot.addWidget(view := FleetView(start_app()))
    view.resize(800, 700)
    view.show()
    wait_until(lambda: view.activity.lines)
    assert len(view.computers.lines) == hostile_count + 1
    assert "ana" in [line.cells[1] for line in view.activity.lines]
    for table in (view.computers, view.activity):
        for index, line in enumerate(table.lines):
            table.selectRow(index)
            tooltip = table.model().index(index, 0).data(Qt.ItemDataRole.ToolTipRole)
            assert QTextDocumentFragment.fromHtml(tooltip).toPlainText().split() == " ".join(line.details).split()
            assert "".join(line.cells).isprintable()
            assert view.minimumSizeHint().width() <= 800
    assert {label.textFormat() for label in view.findChildren(QLabel)} == {Qt.TextFormat.PlainText}
    assert not view.grab().isNull()
