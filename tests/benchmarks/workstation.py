"""A user's workstation: the frozen Casekey, connected to a sample practice, with tokens in the real keychain."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import trustme

from desktop.main import open_home
from desktop.sample.practice import Practice
from tests.benchmarks import peers
from tests.benchmarks.latency_proxy import LatencyProxy
from tests.support.callers import StdioClient

USER = "partner"


class Workstation:
    def __init__(self, casekey, practice, directory):
        self.casekey, self.practice, self.directory = casekey, practice, directory
        self.home = open_home(directory / ".casekey")
        self.claude_config_path = directory / ".config/Claude/claude_desktop_config.json"
        self.claude_config_path.parent.mkdir(parents=True)
        self.environment = os.environ | {"HOME": str(directory)}
        self.urls = {"kosmos": practice.kosmos.url, "obscura": practice.obscura.url}
        self.tokens = {"kosmos": practice.kosmos.token(USER), "obscura": practice.obscura.issue_key(USER)}
        self.proxies, self.ca_file = {}, None
        self.servers = {}  # the command and environment for each (service, implementation)

    def run_casekey(self, *arguments, stdin_text="", output=subprocess.PIPE):
        result = subprocess.run(
            [self.casekey, *arguments],
            input=stdin_text,
            stdout=output,
            stderr=subprocess.PIPE,
            env=self.environment,
            encoding="utf-8",
        )
        if result.returncode:
            raise SystemExit(f"casekey {' '.join(arguments)} failed: {result.stdout}{result.stderr}")
        return result.stdout

    def connect_services(self):
        for kind in self.urls:
            self.connect_service(kind, kind)

    def connect_service(self, kind, name):
        self.run_casekey(
            "connect", kind, "--name", name, "--url", self.urls[kind], "--writes", "allow", stdin_text=self.tokens[kind]
        )
        entry = json.loads(self.claude_config_path.read_bytes())["mcpServers"][name]
        self.servers[name, "Casekey"] = [entry["command"], *entry["args"]], {}

    def add_peers(self):
        for kind, get_peers in (("kosmos", peers.get_kosmos_peers), ("obscura", peers.get_obscura_peers)):
            url = LatencyProxy(
                getattr(self.practice, kind).url
            ).url  # a separate proxy, so `proxies` count only Casekey's traffic
            for name, server in get_peers(url, self.tokens[kind], self.ca_file).items():
                self.servers[kind, name] = server

    def start_server(self, kind, implementation="Casekey"):
        """Start a server, and return its client after the handshake and tools/list."""
        command, environment = self.servers[kind, implementation]
        server = StdioClient(self.home, command=command, HOME=str(self.directory), **environment)
        server.handshake()
        server.tools = [tool["name"] for tool in server.ask("tools/list")["result"]["tools"]]
        return server


@contextmanager
def open_loopback_workstation(casekey):
    """Yield an unconnected workstation on plain loopback HTTP, so that only processing time is measured."""
    with tempfile.TemporaryDirectory() as directory, Practice() as practice:
        yield Workstation(casekey, practice, Path(directory))


@contextmanager
def open_remote_workstation(casekey):
    """Yield a workstation connected over TLS through latency proxies."""
    with tempfile.TemporaryDirectory() as temp_directory:
        directory, authority = Path(temp_directory), trustme.CA()
        ca_file, certificate = directory / "authority.pem", directory / "service.pem"
        authority.cert_pem.write_to_path(ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
        with Practice(certificate=certificate) as practice:
            workstation = Workstation(casekey, practice, directory)
            workstation.ca_file = ca_file
            workstation.proxies = {kind: LatencyProxy(url) for kind, url in workstation.urls.items()}
            workstation.urls = {kind: proxy.url for kind, proxy in workstation.proxies.items()}
            workstation.run_casekey("settings", "--ca-file", str(ca_file))
            workstation.connect_services()
            yield workstation
