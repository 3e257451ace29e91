"""Run Codex and Gemini CLI with a temporary home directory, a scripted model and no external network access."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

from tests.support.node_tools import NODE_PROJECT_DIRECTORY, ensure_node_packages
from tests.support.scripted_model import serve_scripted_model

_CODEX_SETTINGS = """\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false }}
model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1", wire_api = "responses" }}
"""
_GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}


def run_codex(directory, snippet, script, model_name="a-model-that-codex-does-not-know", name="kosmos"):
    """Run the script with `snippet` added to Codex's settings, and return the model."""
    with serve_scripted_model(script, name) as model:
        _write_file(directory / ".codex/config.toml", _CODEX_SETTINGS.format(url=model.url) + snippet)
        startup_settings = f"mcp_servers.{name}.required=true", f"mcp_servers.{name}.startup_timeout_sec=120"
        options = [argument for setting in startup_settings for argument in ("-c", setting)]
        _run_host("codex", ["exec", "--skip-git-repo-check", "-m", model_name, *options, "go"], directory, model)
    return model


def run_gemini(directory, snippet, script, model_name="gemini-2.5-flash", name="kosmos"):
    """Run the script with `snippet` as Gemini CLI's settings, and return the model."""
    with serve_scripted_model(script, name) as model:
        _write_file(directory / ".gemini/settings.json", json.dumps(_GEMINI_SETTINGS | json.loads(snippet)))
        variables = {"GOOGLE_GEMINI_BASE_URL": model.url, "GEMINI_API_KEY": "invented"}
        arguments = ["-m", model_name, "--approval-mode", "yolo", "-p", "go"]
        _run_host("gemini", arguments, directory, model, GEMINI_CLI_TRUST_WORKSPACE="true", **variables)
    return model


def _write_file(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")


def _run_host(host, arguments, directory, model, **variables):
    ensure_node_packages(NODE_PROJECT_DIRECTORY / host)
    work_directory = directory / "work"
    work_directory.mkdir(exist_ok=True)
    variables |= {name: os.environ[name] for name in ("PATH", "DBUS_SESSION_BUS_ADDRESS") if name in os.environ}
    with _reserve_closed_proxy_port() as proxy:
        variables |= {
            "HOME": str(directory),
            "TMPDIR": str(work_directory),
            "HTTPS_PROXY": proxy,
            "NO_PROXY": "127.0.0.1",
        }
        command = [NODE_PROJECT_DIRECTORY / host / "node_modules/.bin" / host, *arguments]
        result = subprocess.run(
            command, cwd=work_directory, env=variables, input="", capture_output=True, encoding="utf-8"
        )
    if model.failure:
        raise model.failure
    assert (result.returncode, model.finished) == (0, True), result.stderr[-3000:]


@contextmanager
def _reserve_closed_proxy_port():
    with socket.socket() as reserved:  # bound, and not listening
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
