"""One state directory and two real keychains: two GNOME Keyrings, each on its own session bus."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from desktop.main import open_home
from tests.support.callers import StdioClient

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("dbus-daemon", "gnome-keyring-daemon"))), reason="needs dbus and gnome-keyring"
)

# Both computers have this machine's id, like clones.
HOST_NAME_LAUNCHER = """
import sys
from desktop.core.system import account
name = sys.argv.pop(1)
account.get_computer_name = lambda: name
from desktop.facade import reporting
reporting.POLL_INTERVAL_SECONDS = 0.2
from desktop.main import main
sys.exit(main())
"""


@contextmanager
def run_daemon(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Computer:
    def __init__(self, name, home, stack):
        from jeepney.bus_messages import message_bus
        from jeepney.io.blocking import open_dbus_connection

        self.name, self._home = name, home
        user_directory = stack.enter_context(tempfile.TemporaryDirectory())  # a short path, because it contains sockets
        Path(user_directory, ".config/Claude").mkdir(parents=True)
        self._environment = {
            "HOME": user_directory,
            "XDG_RUNTIME_DIR": user_directory,
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={user_directory}/bus",
        }
        self._environment["PATH"] = os.environ["PATH"]
        address = self._environment["DBUS_SESSION_BUS_ADDRESS"]
        bus = run_daemon("dbus-daemon", "--session", "--print-address", f"--address={address}", env=self._environment)
        stack.enter_context(bus).stdout.readline()
        arguments = "gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"
        with stack.enter_context(
            run_daemon(*arguments, stdin=subprocess.PIPE, env=self._environment)
        ).stdin as password:
            password.write(b"test")
        self._bus = stack.enter_context(open_dbus_connection(address))
        while "org.freedesktop.secrets" not in self._bus.send_and_get_reply(message_bus.ListNames()).body[0]:
            time.sleep(0.05)

    def list_tokens(self):
        from secretstorage import get_default_collection

        return [item.get_secret().decode() for item in get_default_collection(self._bus).get_all_items()]

    def _build_command(self, *arguments):
        return [
            sys.executable,
            "-c",
            HOST_NAME_LAUNCHER,
            self.name,
            "--home",
            str(self._home.state_directory),
            *arguments,
        ]

    def run_casekey(self, *arguments, stdin_text=""):
        process = subprocess.run(
            self._build_command(*arguments), input=stdin_text, env=self._environment, capture_output=True, text=True
        )
        return process.stdout + process.stderr

    def start_server(self):
        return StdioClient(self._home, command=self._build_command("serve", "kosmos"), **self._environment)


def test_revoke_on_one_computer_erases_tokens_in_both_keychains(tmp_path, practice):
    first_token, second_token = practice.kosmos.token("paralegal"), practice.kosmos.token("partner")
    connect_arguments = "connect", "kosmos", "--url", practice.kosmos.url
    with ExitStack() as stack:
        home = open_home(tmp_path / ".casekey")
        stack.enter_context(closing(home.activity))
        (claude_file := tmp_path / "claude_desktop_config.json").write_text("{}")
        home.settings.set(claude_file=str(claude_file), start_at_login=False)
        a, b = Computer("a", home, stack), Computer("b", home, stack)

        output = a.run_casekey(*connect_arguments, stdin_text=first_token)
        assert a.list_tokens() == [first_token], output
        assert "not connected on this computer yet" in b.run_casekey("status")
        output = b.run_casekey(*connect_arguments, "--other-person", stdin_text=second_token)
        assert (a.list_tokens(), b.list_tokens()) == ([first_token], [second_token]), output

        a.name = "renamed"
        server_a, server_b = stack.enter_context(a.start_server()), stack.enter_context(b.start_server())
        for server in (server_a, server_b):
            server.handshake()
            assert not server.call("find_matter", query="")[1]
        assert "also connected on another computer" in a.run_casekey("revoke", "kosmos")
        assert "revoked" in server_b.call("find_matter", query="")[0]
        # Wait for b's server to erase it. The connection test ran under this host's name, so b's record may be ours.
        while home.settings.read_other_keychains() or home.settings.read().stray_secrets:
            time.sleep(0.05)
        assert (a.list_tokens(), b.list_tokens()) == ([], [])
