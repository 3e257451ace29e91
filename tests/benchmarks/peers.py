"""The programs that Casekey is compared with, installed under .rig/ at pinned versions."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from build.dev import CACHE_DIRECTORY, ROOT, UV_REQUIREMENT, find_uv, install_debian_packages, run_command

MCP_PROXY = ("mcp-proxy==0.13.0", "mcp==1.30.0")
MCP_REMOTE = "mcp-remote@0.18.3"

BENCHMARK_DIRECTORY = Path(__file__).parent
INSTALL_DIRECTORY = CACHE_DIRECTORY / "bench"
SCRIPT = BENCHMARK_DIRECTORY / "script.py"
BARE_WINDOW = INSTALL_DIRECTORY / "bare/bare"
_UV = INSTALL_DIRECTORY / "python/bin/uv"  # the real binary: a version manager's shim would slow the baseline
_UV_ENVIRONMENT = {
    "UV_CACHE_DIR": str(INSTALL_DIRECTORY / "uv-cache"),
    "UV_PYTHON": os.path.realpath(sys.executable),
}


def install_peers():
    input_files = [
        Path(__file__),
        SCRIPT,
        *BENCHMARK_DIRECTORY.glob("bare_window.*"),
        ROOT / "build/trim.py",
        ROOT / "uv.lock",
    ]
    input_hash = hashlib.sha256(
        b"".join(file.read_bytes() for file in sorted(input_files)) + sys.version.encode()
    ).hexdigest()
    stamp_file = INSTALL_DIRECTORY / "installed-from"
    if stamp_file.exists() and stamp_file.read_text(encoding="ascii") == input_hash:
        return
    print("Installing the programs to compare with.", file=sys.stderr)
    if not shutil.which("npm"):
        install_debian_packages("nodejs", "npm")
    uv, python = find_uv(), INSTALL_DIRECTORY / "python"
    run_command(uv, "venv", "--quiet", "--clear", "--python", sys.executable, python)
    run_command(uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *MCP_PROXY, UV_REQUIREMENT)
    run_command(_UV, "sync", "--quiet", "--compile-bytecode", "--script", SCRIPT, env=os.environ | _UV_ENVIRONMENT)
    run_command("npm", "install", "--silent", "--ignore-scripts", "--prefix", INSTALL_DIRECTORY / "node", MCP_REMOTE)
    path_options = [f"--distpath={INSTALL_DIRECTORY}", f"--workpath={INSTALL_DIRECTORY / 'freeze'}"]
    run_command(
        sys.executable,
        "-m",
        "PyInstaller",
        "--noconfirm",
        "--log-level=ERROR",
        *path_options,
        BENCHMARK_DIRECTORY / "bare_window.spec",
    )
    stamp_file.write_text(input_hash, encoding="ascii")


def find_script_python():
    """Return the interpreter of the script's environment, which contains only the SDK."""
    command = [_UV, "python", "find", "--script", SCRIPT]
    return subprocess.check_output(command, env=os.environ | _UV_ENVIRONMENT, encoding="utf-8").strip()


def get_kosmos_peers(url, token, ca_file):
    """Return each peer's command and environment. Peers trust only `ca_file`, so they skip the system store."""
    environment = {"KOSMOS_URL": url, "KOSMOS_TOKEN": token, "SSL_CERT_FILE": str(ca_file)}
    return {
        "script": ([find_script_python(), SCRIPT], environment),
        "script under uv run": ([_UV, "run", "--offline", "--script", SCRIPT], environment | _UV_ENVIRONMENT),
    }


def get_obscura_peers(url, key, ca_file):
    endpoint, bearer = f"{url}/api/v1/mcp", f"Bearer {key}"
    proxy = [
        INSTALL_DIRECTORY / "python/bin/mcp-proxy",
        "--transport",
        "streamablehttp",
        "-H",
        "Authorization",
        bearer,
        endpoint,
    ]
    remote = [
        shutil.which("node"),
        INSTALL_DIRECTORY / "node/node_modules/mcp-remote/dist/proxy.js",
        endpoint,
    ]  # npx is slower
    remote += ["--transport", "http-only", "--header", f"Authorization: {bearer}"]
    return {
        "mcp-proxy": (proxy, {"SSL_CERT_FILE": str(ca_file)}),
        "mcp-remote": (remote, {"NODE_EXTRA_CA_CERTS": str(ca_file)}),
    }
