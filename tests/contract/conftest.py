"""What Casekey assumes about Kosmos, tested on the sample or on a live test copy. See docs/kosmos.md."""

import os
import re
import secrets
import string
from datetime import date

import pytest

from tests.contract.client import JsonTransport, McpTransport
from tests.contract.oauth_client import OAuthClient
from tests.contract.prerequisites import MARKER_PATTERN, Prerequisites
from tests.contract.settings import SettingsError, read_live_settings
from tests.contract.targets import open_target

LIVE_TIMEOUT_SECONDS = 900


def pytest_itemcollected(item):
    """A live test can wait for a person in the browser, and for the rate limiter."""
    if "KOSMOS_CONTRACT_URL" in os.environ:
        item.add_marker(pytest.mark.timeout(LIVE_TIMEOUT_SECONDS))


@pytest.fixture(scope="session")
def target():
    try:
        settings = read_live_settings(os.environ)
    except SettingsError as error:
        pytest.exit(str(error), returncode=pytest.ExitCode.USAGE_ERROR)
    if settings and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.fail("A live Kosmos must be tested by one process: run pytest without -n.", pytrace=False)
    with open_target(settings) as target:
        yield target


@pytest.fixture(scope="session")
def http(target):
    return target.http


@pytest.fixture(scope="session")
def api(target):
    return JsonTransport(target.http, target.settings.token)


@pytest.fixture(scope="session")
def oauth_client(target):
    return OAuthClient(target)


@pytest.fixture(scope="session")
def mcp(target, request):
    if target.settings.bearer:
        yield McpTransport(target.http, target.settings.bearer)
        return
    oauth_client = request.getfixturevalue("oauth_client")
    access_token = oauth_client.issue_tokens()["access_token"]
    yield McpTransport(target.http, access_token)
    oauth_client.post_form("revoke", token=access_token)


@pytest.fixture(params=["api", "mcp"])
def transport(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def prerequisites(api, target):
    return Prerequisites(api, target.settings)


@pytest.fixture(scope="session")
def user_name(api):
    return api.get_json("/matters/api/", q="zzzz")["user"]["name"]


@pytest.fixture
def marker():
    """A word that occurs in no other test's records."""
    return "zqx" + "".join(secrets.choice(string.ascii_lowercase) for _ in range(10))


@pytest.fixture
def future_date():
    """A day so far ahead that a firm has no events near it."""
    return date(date.today().year + 60, 5, 10)


@pytest.fixture(scope="session")
def delete_marked_rows(target, mcp):
    def delete_rows(read_listing):
        """Delete each task, event and time entry with a marker in `read_listing()`, which may be capped."""
        while rows := re.findall(rf"(?m)^- \[(task|event|time):(\d+)\] .*{MARKER_PATTERN}", read_listing()):
            for kind, record_id in rows:
                target.delete_record(mcp, kind, int(record_id))

    return delete_rows


@pytest.fixture(scope="session")
def clear_empty_matter(api, prerequisites, delete_marked_rows):
    def read_sections():
        matter_id = prerequisites.empty_matter["id"]
        return "\n".join(api.read_section(matter_id, section) for section in ("tasks", "events", "activity"))

    delete_marked_rows(read_sections)  # those that an interrupted run left
    return lambda: delete_marked_rows(read_sections)


@pytest.fixture
def matter(prerequisites, clear_empty_matter):
    """The empty matter, as /matters/api/ gives it. Its tasks, events and time entries are deleted after the test."""
    yield prerequisites.empty_matter
    clear_empty_matter()


@pytest.fixture
def matter_id(matter):
    return matter["id"]


@pytest.fixture
def party_choice(api, matter_id):
    """A role and a group that `add_contact` accepts, from the last line of the contacts section."""
    groups, roles = re.search(r"Groups[^:]*: (.*)\. Roles: (.*)\.\Z", api.read_section(matter_id, "contacts")).groups()
    return {"role": roles.split(", ")[0], "group": groups.split(", ")[-1]}
