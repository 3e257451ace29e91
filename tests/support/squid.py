"""A real squid on loopback. Only squid resolves HOST, so that host is reachable only through the proxy."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

HOST = "kosmos.firm.test"
USER, PASSWORD = "FIRM\\pat", "CANARY p@ss:wörd"  # invented
TIMEOUT_SECONDS = 60

_HELPER_DIRECTORY = Path("/usr/lib/squid")
_AUTH_DIRECTIVES = {
    "basic": f"auth_param basic program {_HELPER_DIRECTORY}/basic_ncsa_auth {{directory}}/passwords\n"
    "auth_param basic casesensitive on",
    "ntlm": f"auth_param ntlm program {_HELPER_DIRECTORY}/ntlm_fake_auth",
    "negotiate": f"auth_param negotiate program {_HELPER_DIRECTORY}/negotiate_kerberos_auth -s GSS_C_NO_NAME",
}


def find_unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def require_program(program):
    """Return the path of `program`. If it is missing, skip the test, or fail it in CI on Linux."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    if not path:
        is_required = os.environ.get("CI") and sys.platform == "linux"
        (pytest.fail if is_required else pytest.skip)(f"{program} is not installed")
    return path


class Squid:
    """A context manager; `url` is the proxy URL. `auth_schemes` are any of "basic", "ntlm" and "negotiate"."""

    def __init__(self, *auth_schemes):
        self._auth_schemes = auth_schemes

    def __enter__(self):
        squid, port = require_program("squid"), find_unused_port()
        self.url = f"http://127.0.0.1:{port}"
        self._directory = Path(tempfile.mkdtemp(prefix="squid"))
        self._directory.chmod(0o777)  # started by root, squid becomes another user
        self._write_files(port)
        self._name = f"casekey{port}"
        command = [squid, "-N", "-n", self._name, "-f", self._directory / "squid.conf"]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while "Accepting HTTP" not in self._read_file("cache.log"):
            if self._process.poll() is not None or time.monotonic() > deadline:
                log = self._read_file("cache.log")
                self.__exit__()
                pytest.fail(f"squid did not start:\n{log}")
            time.sleep(0.02)
        return self

    def __exit__(self, *_):
        self._process.kill()  # a graceful shutdown takes seconds; its helpers exit on EOF
        self._process.wait()
        shutil.rmtree(self._directory)
        for segment in Path("/dev/shm").glob(f"{self._name}-*"):
            segment.unlink()

    def log(self):
        """Return one line per finished request or closed tunnel: method, target, status, user."""
        return self._read_file("access.log").splitlines()

    def _read_file(self, name):
        file = self._directory / name
        return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""

    def _write_files(self, port):
        directory = self._directory
        password_hash = subprocess.check_output(
            [require_program("openssl"), "passwd", "-apr1", "-stdin"], input=PASSWORD.encode()
        )
        lines = [
            f"http_port 127.0.0.1:{port}",
            f"hosts_file {directory}/hosts",
            "dns_nameservers 127.0.0.1",
            "visible_hostname squid.test",
            "pid_filename none",
            "pinger_enable off",
            "cache deny all",
            "cache_mem 0",
            "max_filedescriptors 256",
            "shutdown_lifetime 0 seconds",
            f"cache_log {directory}/cache.log",
            "logformat short %rm %ru %>Hs %un",
            f"access_log stdio:{directory}/access.log short",
            f"acl firm dstdomain -n {HOST} 127.0.0.1",
            "http_access deny !firm",
            *(_AUTH_DIRECTIVES[scheme].format(directory=directory) for scheme in self._auth_schemes),
            *(["acl known proxy_auth REQUIRED", "http_access deny !known"] if self._auth_schemes else []),
            "http_access allow all",
        ]
        files = {
            "hosts": f"127.0.0.1 {HOST}",
            "passwords": f"{USER}:{password_hash.decode()}",
            "squid.conf": "\n".join(lines),
        }
        for name, text in files.items():
            (directory / name).write_text(text.strip() + "\n", encoding="utf-8")
            (directory / name).chmod(0o644)
