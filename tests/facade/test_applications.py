"""Outside macOS, `cp` substitutes for `ditto`."""

import os
import sys

import pytest

from desktop.core.errors import CasekeyError
from desktop.core.system import applications
from desktop.core.system.applications import copy_app, should_offer_move

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX paths and links")


@pytest.fixture
def applications_directory(tmp_path, monkeypatch):
    """An Applications directory that contains an older Casekey."""
    if sys.platform != "darwin":
        (tmp_path / "ditto").write_text('#!/bin/sh\nexec cp -a "$@"\n', encoding="ascii")
        (tmp_path / "ditto").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "Applications/Casekey.app/earlier").mkdir(parents=True)
    return tmp_path / "Applications"


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("/Applications", False),
        ("/Users/ana/Applications", False),
        ("/Users/ana/Downloads", True),
        ("/Volumes/Casekey", True),
        ("/private/var/folders/x/T/AppTranslocation/1F2E/d", True),
    ],
)
def test_move_is_offered_only_from_temporary_locations(monkeypatch, location, expected):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(sys, "executable", f"{location}/Casekey.app/Contents/MacOS/casekey")
    assert should_offer_move() is expected


def test_copy_fully_replaces_existing_bundle(applications_directory, tmp_path):
    (tmp_path / "Casekey 2.app/later").mkdir(parents=True)
    assert copy_app(tmp_path / "Casekey 2.app", applications_directory) == applications_directory / "Casekey.app"
    assert sorted(path.name for path in applications_directory.rglob("*")) == ["Casekey.app", "later"]


def test_nothing_is_copied_unless_the_user_agrees(monkeypatch):
    monkeypatch.setattr(applications, "should_offer_move", lambda: True)
    monkeypatch.setattr(applications, "_show_dialog", lambda text, decline, accept: decline)
    monkeypatch.setattr(applications, "copy_app", lambda *_: pytest.fail("copied"))
    assert applications.offer_move() is False


def test_a_failed_copy_changes_nothing(applications_directory, tmp_path):
    with pytest.raises(CasekeyError, match="Drag it there"):
        copy_app(tmp_path / "ejected.app", applications_directory)
    assert sorted(path.name for path in applications_directory.rglob("*")) == ["Casekey.app", "earlier"]
