"""End-to-end tests on a real X desktop with a tray and gnome-keyring, driven by keyboard and mouse."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import anyio
import psutil
import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from desktop.main import open_home
from desktop.sample.practice import Practice
from tests.support.browser import install_fake_browser
from tests.support.leaks import find_files_containing

ROOT = Path(__file__).parents[2]
REQUIRED_PROGRAMS = ("xvfb-run", "openbox", "trayer", "xdotool", "dbus-run-session", "gnome-keyring-daemon", "xprop")
CASEKEY = Path(sys.executable).with_name("casekey")
# Another process owns the clipboard, as a browser would.
COPY_SCRIPT = """
import sys
from PySide6.QtGui import QGuiApplication
app = QGuiApplication([])
app.clipboard().setText(text := sys.stdin.read())
app.clipboard().setText(text, app.clipboard().Mode.Selection)
print("copied", flush=True)
app.exec()
"""
READ_CLIPBOARD_SCRIPT = """
from PySide6.QtGui import QClipboard, QGuiApplication
app = QGuiApplication([])
print(app.clipboard().text() + app.clipboard().text(QClipboard.Mode.Selection))
"""


@pytest.mark.skipif(
    not all(map(shutil.which, REQUIRED_PROGRAMS)), reason="needs the packages named in tests/support/desk.sh"
)
@pytest.mark.parametrize("scenario", ["paste_to_revoke", "address_only_setup"])
def test_end_to_end_scenario_on_x_desktop(scenario):
    command = [ROOT / "tests/support/desk.sh", sys.executable, "-m", "tests.ui.test_desktop", scenario]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "walked through" in result.stdout


def run_xdotool(*arguments):
    return subprocess.run(["xdotool", *map(str, arguments)], capture_output=True, text=True).stdout.strip()


def wait_until(description, condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {description}"
        time.sleep(0.1)
    return result


def find_window_ids(app):
    return set(run_xdotool("search", "--all", "--onlyvisible", "--pid", app.pid, "--name", "^Casekey$").split())


def open_tray_dialog(app, offset_from_end):
    """Trigger the tray menu item at `offset_from_end`, and wait until its dialog has the focus."""
    before = find_window_ids(app)
    run_xdotool("mousemove", 1350, 16, "sleep", 0.5, "click", 3, "sleep", 1, "key", *["Up"] * offset_from_end, "Return")
    window_id = wait_until("the dialog", lambda: find_window_ids(app) - before).pop()
    wait_until("its focus", lambda: run_xdotool("getactivewindow") == window_id)
    time.sleep(0.5)


def get_all_command_lines():
    return " ".join(" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))


def read_keychain_secrets():
    import secretstorage

    items = secretstorage.get_default_collection(secretstorage.dbus_init()).get_all_items()
    return [item.get_secret().decode() for item in items]


async def read_then_revoke(app, entry, token, output):
    minimal_environment = {name: os.environ[name] for name in ("HOME", "PATH")}
    server = StdioServerParameters(command=entry["command"], args=entry["args"], env=minimal_environment, cwd="/")
    async with stdio_client(server, output) as streams, ClientSession(*streams) as client:
        await client.initialize()
        before = await client.call_tool("read_matter", {"matter_id": 1, "section": "overview"})
        assert not before.is_error and "Alder" in before.content[0].text, before
        assert token not in get_all_command_lines()
        open_tray_dialog(app, 2)
        run_xdotool("key", "Tab", "space")
        wait_until("the revoke", lambda: not open_home().settings.read().connections)
        after = await client.call_tool("read_matter", {"matter_id": 1, "section": "overview"})
        assert after.is_error and "revoked" in after.content[0].text, after
        assert token not in f"{before}{after}"


def run_paste_to_revoke(practice, child_processes):
    user_directory, token = Path.home(), practice.kosmos.token()
    (config := user_directory / ".config/Claude/claude_desktop_config.json").parent.mkdir(parents=True)
    config.write_text(original_config := json.dumps({"mcpServers": {"diary": {"command": "diary"}}}))
    output = (user_directory / "output.txt").open("w")  # included in the token leak search
    child_processes.append(
        clipboard_owner := subprocess.Popen([sys.executable, "-c", COPY_SCRIPT], stdin=-1, stdout=-1, text=True)
    )
    clipboard_owner.stdin.write(practice.kosmos.block())
    clipboard_owner.stdin.close()
    clipboard_owner.stdout.readline()
    child_processes.append(app := subprocess.Popen([CASEKEY], stdout=output, stderr=output))
    window = wait_until("the window", lambda: find_window_ids(app)).pop()
    wait_until("its focus", lambda: run_xdotool("getactivewindow") == window)
    run_xdotool("sleep", 0.5, "key", "ctrl+v")
    # Enter triggers Continue, then Connect, and is ignored while either is running.
    wait_until("the entry", lambda: "kosmos" in config.read_text() or run_xdotool("key", "Return", "sleep", 0.5))
    wait_until("the trial", lambda: any(row.action == "check" for row in open_home().activity.rows()))
    assert read_keychain_secrets() == [token]
    assert subprocess.check_output([sys.executable, "-c", READ_CLIPBOARD_SCRIPT], text=True) == "\n"
    login_items = user_directory / ".config/autostart"
    wait_until("the login item", lambda: list(login_items.glob("*")))

    run_xdotool("key", "ctrl+w")
    wait_until("the window to hide", lambda: not find_window_ids(app))
    assert subprocess.run([CASEKEY], stdout=output, stderr=output).returncode == 0
    wait_until("the first window to come back", lambda: find_window_ids(app))

    anyio.run(read_then_revoke, app, json.loads(config.read_text())["mcpServers"]["kosmos"], token, output)
    wait_until("the entry to go", lambda: json.loads(config.read_text()) == json.loads(original_config))
    wait_until("the login item to go", lambda: not list(login_items.glob("*")))
    assert read_keychain_secrets() == []
    app.terminate()
    assert app.wait() == 0
    output.close()
    assert "Traceback" not in (user_directory / "output.txt").read_text()
    assert find_files_containing(user_directory, token) == []


def run_address_only_setup(practice, child_processes):
    user_directory = Path.home()
    (config := user_directory / ".config/Claude/claude_desktop_config.json").parent.mkdir(parents=True)
    config.write_text("{}")
    child_processes.append(
        app := subprocess.Popen([CASEKEY], env=os.environ | {"PATH": install_fake_browser(user_directory)})
    )
    window = wait_until("the window", lambda: find_window_ids(app)).pop()
    wait_until("its focus", lambda: run_xdotool("getactivewindow") == window)
    run_xdotool("sleep", 0.5, "type", practice.kosmos.url)
    # Enter is Continue, Download, Download again (past the dashboard), Delete the file and Connect.
    wait_until("the entry", lambda: "kosmos" in config.read_text() or run_xdotool("key", "Return", "sleep", 1))
    wait_until("the trial", lambda: any(row.action == "check" for row in open_home().activity.rows()))
    assert len((user_directory / "opened").read_text().split()) >= 2
    assert (
        find_files_containing(user_directory, practice.kosmos.token())
        == list((user_directory / "Downloads").iterdir())
        == []
    )
    assert read_keychain_secrets() == [practice.kosmos.token()]


if __name__ == "__main__":
    assert os.environ.get("IN_DESK"), "run this inside tests/support/desk.sh"
    processes = []
    try:
        with Practice() as running_practice:
            {"paste_to_revoke": run_paste_to_revoke, "address_only_setup": run_address_only_setup}[sys.argv[1]](
                running_practice, processes
            )
    finally:
        for process in processes:
            process.kill()
    print("walked through")
