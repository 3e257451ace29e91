"""Architecture rules that import-linter cannot check."""

import re
from pathlib import Path

import pytest

from desktop.facade import connect as setup
from desktop.facade.control import revoke_connection, set_paused
from desktop.services.registry import SERVICES
from tests.support.docket.client import TOKEN, URL
from tests.support.docket.service import DocketService

ROOT = Path(__file__).parents[2]


@pytest.fixture
def docket(home, monkeypatch, open_dispatcher):
    monkeypatch.setitem(SERVICES, "docket", DocketService())
    credential = setup.validate_token(home, "docket", URL, TOKEN)
    setup.create_connection(home, credential, setup.preview_connection(home, credential, "docket"), "allow")
    return open_dispatcher("docket")


def test_dispatcher_enforces_rules_on_a_third_service(docket, home, set_rules):
    assert list(docket.tools) == ["docket_list_hearings", "docket_add_hearing", "docket_change_status"]
    docket("docket_add_hearing", matter_id=2, title="Friday: In re Cedar")
    set_rules("docket", writes="ask")
    assert "approval" in docket.refused("docket_add_hearing", matter_id=3, title="Never saved")
    assert docket("docket_list_hearings") == "Monday: Alder v. Birch\nFriday: In re Cedar"
    assert [row.outcome for row in home.activity.rows()[:2]] == ["allowed", "denied"]
    set_paused(home, "docket", True)
    assert "paused" in docket.refused("docket_list_hearings")
    revoke_connection(home, "docket")
    assert "revoked" in docket.refused("docket_list_hearings")


def test_dispatcher_enforces_policy_on_a_third_service(docket, set_policy):
    set_policy(writes="off", blocked_matters=[1])
    assert "Not found" in docket.refused("docket_list_hearings", matter_id=1)
    docket.refused("docket_add_hearing", matter_id=2, title="Never saved")
    assert docket("docket_list_hearings") == "None is listed."
    set_policy(tools_off=["add_hearing"])
    docket.refused("docket_add_hearing", matter_id=2, title="Never saved")
    assert docket("docket_list_hearings") == "Monday: Alder v. Birch"


def test_gui_and_cli_do_not_access_state_stores_directly():
    files = [file for package in ("ui", "cli") for file in (ROOT / "desktop" / package).rglob("*.py")]
    access_pattern = re.compile(r"(?<!pages\.)home\.(settings|claude|activity|keychain)\b")
    assert files and [file.name for file in files if access_pattern.search(file.read_text(encoding="utf-8"))] == []
