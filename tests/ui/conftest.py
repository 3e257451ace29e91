import asyncio
import os

import pytest

from desktop.facade import restart
from tests.support.fake_claude import FakeClaude

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


@pytest.fixture(scope="session")
def styled_app(qapp):
    from desktop.ui import theme

    qapp.setQuitOnLastWindowClosed(False)
    theme.apply_style(qapp)


@pytest.fixture
def opened_urls(monkeypatch):
    """The URLs that the app has opened in a browser."""
    urls = []
    monkeypatch.setattr("desktop.facade.profile.open_in_browser", urls.append)
    return urls


@pytest.fixture
def start_app(styled_app, qtbot, home, opened_urls, monkeypatch, tmp_path):
    """Start the app. An exception in any of its slots fails the test."""
    from tests.ui.driver import launch_app, process_events

    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / ".config"))
    monkeypatch.setattr(restart, "CONFIG_WRITE_DELAY_SECONDS", 0.2)
    apps = []

    def start_app(**options):
        apps.append(launch_app(home, **options))
        return apps[-1]

    yield start_app
    for app in apps:
        app.stop()
        for qt_object in (app.window, app.tray.menu, app.review.window, app):
            if qt_object:
                qt_object.deleteLater()
    process_events()


@pytest.fixture
def app(start_app, connect):
    """The app, with Kosmos connected."""
    connect()
    return start_app()


@pytest.fixture
def fake_claude(home):
    with FakeClaude(home.state_directory / "claude") as claude:
        yield claude


@pytest.fixture
def pick_file(monkeypatch):
    """Return a function that makes subsequent file dialogs return `path`."""

    def set_dialog_result(path):
        for method_name in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(f"PySide6.QtWidgets.QFileDialog.{method_name}", lambda *_: (str(path), ""))
        return path

    return set_dialog_result


@pytest.fixture
def hang_kosmos(practice):
    """Return a function that makes Kosmos stop responding. Its `requests` attribute lists the pending requests."""

    async def hang_request(request):
        start_hanging.requests.append(request)
        await asyncio.Event().wait()

    def start_hanging():
        practice.kosmos.intercept = hang_request

    start_hanging.requests = []
    return start_hanging
