"""The suite's own guard: it writes to no Kosmos that it was not told is disposable."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.contract.client import HttpClient, JsonTransport
from tests.contract.prerequisites import Prerequisites
from tests.contract.settings import PREFIX, Settings, SettingsError, read_live_settings

URL = "https://copy.example"


def build_environment(**values):
    return {PREFIX + name: value for name, value in values.items()}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"URL": URL, "TOKEN": "t"}, "DISPOSABLE"),
        ({"URL": URL, "TOKEN": "t", "DISPOSABLE": "yes"}, "DISPOSABLE"),
        ({"URL": URL, "TOKEN": "t", "DISPOSABLE": "https://other.example"}, "DISPOSABLE"),
        ({"URL": URL, "DISPOSABLE": URL}, "TOKEN"),
        ({"URL": "http://copy.example", "TOKEN": "t", "DISPOSABLE": "http://copy.example"}, "URL"),
        ({"TOKEN": "t"}, "URL"),
        ({"ADDRESS": URL}, "ADDRESS"),
    ],
)
def test_unsafe_or_incomplete_settings_are_refused(values, expected):
    with pytest.raises(SettingsError, match=PREFIX + expected):
        read_live_settings(build_environment(**values))


def test_valid_settings_do_not_print_their_token():
    settings = read_live_settings(build_environment(URL=URL + "/", DISPOSABLE=URL, TOKEN="secret-value"))
    assert (settings.url, settings.token, "secret-value" in repr(settings)) == (URL, "secret-value", False)
    assert read_live_settings({"PATH": "/bin"}) is None


def test_run_without_disposable_fails_before_any_request(practice):
    environment = {name: value for name, value in os.environ.items() if not name.startswith((PREFIX, "PYTEST_"))}
    environment |= build_environment(URL=practice.kosmos.url, TOKEN=practice.kosmos.token())
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        Path(__file__).with_name("test_writes.py"),
    ]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (process.returncode, list(practice.kosmos.requests)) == (pytest.ExitCode.USAGE_ERROR, [])
    assert PREFIX + "DISPOSABLE" in process.stdout + process.stderr


def test_missing_prerequisite_is_reported_by_name(practice):
    practice.kosmos.data.matters[4].billing = "Hourly"
    with closing(HttpClient(practice.kosmos.url)) as http:
        prerequisites = Prerequisites(JsonTransport(http, practice.kosmos.token("partner")), Settings())
        with pytest.raises(pytest.fail.Exception, match="Missing prerequisite: an Open flat-fee matter"):
            _ = prerequisites.flat_fee_matter
