import pytest
from PySide6.QtWidgets import QPushButton

from desktop.ui import widgets
from tests.ui.driver import wait_until


@pytest.mark.parametrize("click_count", [1, 2])
def test_copy_restores_the_button_label_each_time(styled_app, monkeypatch, click_count):
    monkeypatch.setattr(widgets, "COPY_FEEDBACK_MS", 0)
    source = QPushButton("Copy key")
    for _ in range(2):
        for _ in range(click_count):
            widgets.copy_text("text", source)
        assert source.text() != "Copy key"
        wait_until(lambda: source.text() == "Copy key")
