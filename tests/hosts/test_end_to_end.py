"""End to end from connect to revoke, with a real keychain, TLS, squid, a system PAC script and Codex."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import trustme

from desktop.main import open_home
from desktop.sample.practice import Practice
from tests.support.blackhole_relay import BlackholeRelay
from tests.support.callers import run_casekey
from tests.support.fake_network import run_web_server
from tests.support.leaks import find_files_containing
from tests.support.node_tools import NODE_PROJECT_DIRECTORY, ensure_node_packages
from tests.support.real_hosts import run_codex
from tests.support.scripted_model import join_page_texts, read_all_pages
from tests.support.squid import HOST, Squid, require_program

ROOT = Path(__file__).parents[2]
REQUIRED_PROGRAMS = (
    "xvfb-run",
    "openbox",
    "xprop",
    "dbus-run-session",
    "gnome-keyring-daemon",
    "gsettings",
    "squid",
    "curl",
)
DOCUMENT = "\n".join(f"{line} Q. Did Ms. Muñoz say “patch it”? A. Invented answer {line}." for line in range(2_000))
CLAUDE_SETTINGS = b'{"mcpServers": {"files": {"command": "another-server"}}}'
# Requests the URL twice, since the first request of each day returns the dashboard.
BROWSER_SCRIPT = """\
#!/bin/sh
mkdir -p ~/Downloads && cd ~/Downloads || exit
get() {{ curl --silent --fail --location --noproxy '' --proxy {proxy} --cacert {authority} "$@"; }}
get "$1" >~/first-page.html
get "$1" >download.part && mv download.part "${{1##*/}}"
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs the throwaway Linux desktop")
def test_connect_read_and_revoke_end_to_end():
    for program in REQUIRED_PROGRAMS:
        require_program(program)
    ensure_node_packages(
        NODE_PROJECT_DIRECTORY / "codex"
    )  # outside the desktop session, where npm's configuration is available
    command = [ROOT / "tests/support/desk.sh", sys.executable, "-m", "tests.hosts.test_end_to_end"]
    process = subprocess.run(command, cwd=ROOT, env=os.environ | {"DESK_TRAY": "no"}, capture_output=True, text=True)
    assert (process.returncode, "scenario passed" in process.stdout) == (0, True), process.stdout + process.stderr


class FirmNetwork(ExitStack):
    """The firm's infrastructure. Only squid resolves the Kosmos host, and only the PAC script names the proxy."""

    def start_services(self, home_directory):
        authority, self.ca_file, certificate = (
            trustme.CA(),
            home_directory / "authority.pem",
            home_directory / "kosmos.pem",
        )
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(certificate)
        self.kosmos = self.enter_context(Practice(certificate=certificate)).kosmos
        self.kosmos.url = self.kosmos.url.replace("127.0.0.1", HOST)
        self.kosmos.hosts.add(HOST)
        self.squid = self.enter_context(Squid())
        self.switch_network()
        browser = home_directory / "bin/xdg-open"
        browser.parent.mkdir()
        browser.write_text(BROWSER_SCRIPT.format(proxy=self.squid.url, authority=self.ca_file), encoding="utf-8")
        browser.chmod(0o755)
        os.environ["PATH"] = f"{browser.parent}:{os.environ['PATH']}"

    def switch_network(self):
        """Start a new relay to squid and a new PAC script, and point the system proxy settings at that script."""
        self.relay = self.enter_context(BlackholeRelay(self.squid.url))
        proxy = self.relay.url.removeprefix("http://")
        proxy_expression = f'dnsDomainIs(host, ".firm.test") ? "PROXY {proxy}" : "DIRECT"'
        script = self.enter_context(
            run_web_server(f"function FindProxyForURL(url, host) {{ return {proxy_expression}; }}".encode())
        )
        for key, value in (("mode", "auto"), ("autoconfig-url", f"http://127.0.0.1:{script.server_port}/proxy.pac")):
            subprocess.run(["gsettings", "set", "org.gnome.system.proxy", key, value], check=True)


def run_cli(*arguments):
    exit_code, output, errors = run_casekey(open_home(), *arguments)
    assert exit_code == 0, output + errors
    return output


def list_keychain_secrets():
    import secretstorage

    with secretstorage.dbus_init() as bus:
        return [item.get_secret().decode() for item in secretstorage.get_default_collection(bus).get_all_items()]


def run_scenario(firm, home_directory):
    claude_file = home_directory / ".config/Claude/claude_desktop_config.json"
    claude_file.parent.mkdir(parents=True)
    claude_file.write_bytes(CLAUDE_SETTINGS)
    run_cli("settings", "--ca-file", firm.ca_file)
    assert not firm.kosmos.keys

    assert "Connected." in run_cli("connect", "kosmos", "--url", firm.kosmos.url)
    token = firm.kosmos.keys["paralegal"]
    assert "Dashboard" in (home_directory / "first-page.html").read_text(encoding="utf-8")
    assert not any((home_directory / "Downloads").iterdir())
    assert "kosmos" in json.loads(claude_file.read_bytes())["mcpServers"]
    assert any(token in secret for secret in list_keychain_secrets())

    model = run_codex(home_directory, run_cli("snippet", "kosmos", "--for", "codex"), run_model_script(firm))
    assert token not in "".join(model.requests)
    assert not find_files_containing(home_directory, token)
    assert not any(token in secret for secret in list_keychain_secrets())
    assert claude_file.read_bytes() == CLAUDE_SETTINGS
    assert any(line.startswith(f"CONNECT {HOST}:") for line in firm.squid.log())


def run_model_script(firm):
    """Yield the model's tool calls. One Codex process and one server handle all of them."""
    add_document = firm.kosmos.data.add_document
    deposition_id = add_document(matter_id=1, name="Long deposition", text=DOCUMENT).id
    assert join_page_texts((yield from read_all_pages(deposition_id))) == DOCUMENT

    def build_new_document_call(text):
        return "read_document", {"document_id": add_document(matter_id=1, name="Letter", text=text).id}

    connection_count = firm.relay.connections
    firm.relay.forget()
    assert "Filed during sleep" in (yield build_new_document_call("Filed during sleep"))
    assert firm.relay.connections > connection_count

    firm.relay.forget()
    firm.relay.stop_listening()
    firm.switch_network()
    assert "Filed on the way home" in (yield build_new_document_call("Filed on the way home"))
    assert firm.relay.connections

    assert "0 Q. Did" in (yield "read_document", {"document_id": deposition_id})  # caches the document
    run_cli("revoke", "kosmos")
    request_count = len(firm.kosmos.requests)
    for call in (
        ("read_document", {"document_id": deposition_id, "offset": 20_000}),
        build_new_document_call("Q. Did"),
    ):
        denial_text = yield call
        assert ("revoked" in denial_text, "Q. Did" in denial_text) == (True, False), denial_text
    assert len(firm.kosmos.requests) == request_count


if __name__ == "__main__":
    assert os.environ.get("IN_DESK"), "run this inside tests/support/desk.sh"
    with FirmNetwork() as firm_network:
        firm_network.start_services(Path.home())
        run_scenario(firm_network, Path.home())
    print("scenario passed")
