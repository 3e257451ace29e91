"""Shared fixtures. None accesses the real state directory, Claude installation, keychain or policy."""

import dataclasses
import json
from contextlib import ExitStack, closing

import pytest

from desktop.core.access import policy
from desktop.facade import connect as setup
from desktop.facade.control import update_rules
from desktop.sample.practice import Practice
from desktop.sample_home import create_sample_home
from tests.support.callers import open_dispatcher_caller
from tests.support.reviewer import Reviewer


@pytest.fixture
def practice(request):
    """The sample practice, with the current Kosmos generation unless a `generation` marker selects another."""
    marker = request.node.get_closest_marker("generation")
    with Practice(*(marker.args if marker else ())) as sample_practice:
        yield sample_practice


@pytest.fixture
def home(tmp_path_factory):
    """An isolated state directory with a file-backed keychain and a fake Claude installation."""
    environment = create_sample_home(tmp_path_factory.mktemp("home"))
    yield environment
    environment.activity.close()


@pytest.fixture
def claude_file(home):
    return home.get_claude_desktop().locate().file


@pytest.fixture
def connect(home, practice):
    """Connect the sample Kosmos or Obscura under the service's own name, and return that name."""

    def connect(kind="kosmos", user="paralegal", writes=None, name=None):
        token = practice.kosmos.token(user) if kind == "kosmos" else practice.obscura.issue_key(user)
        credential = setup.validate_token(home, kind, getattr(practice, kind).url, token)
        setup.create_connection(
            home, credential, setup.preview_connection(home, credential, name or kind), writes, "other person"
        )
        return name or kind

    return connect


@pytest.fixture
def set_policy(tmp_path, monkeypatch):
    """Return a function that sets this process's IT policy from `keys` or raw `text`."""
    file = tmp_path / "policy.json"
    monkeypatch.setattr(policy, "_load_system_layers", lambda: policy.sources.read_json_layers(file))
    return lambda text=None, **keys: file.write_text(text or json.dumps(keys), encoding="utf-8")


@pytest.fixture
def set_rules(home):
    """Return a function that applies `changes` to the rules of connection `name`, converting lists to sets."""

    def set_rules(name="kosmos", **changes):
        changes = {key: frozenset(value) if isinstance(value, list) else value for key, value in changes.items()}
        update_rules(home, name, lambda rules: dataclasses.replace(rules, **changes))

    return set_rules


@pytest.fixture
def open_dispatcher(home):
    """Return a function that opens a dispatcher for connection `name`, as a new server does."""
    with ExitStack() as stack:
        yield lambda name="kosmos": stack.enter_context(open_dispatcher_caller(home, name))


@pytest.fixture
def sign_in(home, practice):
    """Return a function that connects the sample Kosmos through OAuth."""

    def sign_in(user="partner", writes="allow"):
        url = practice.kosmos.url
        credential = setup.validate_oauth_sign_in(home, url, lambda address: practice.kosmos.consent(address, user))
        setup.create_connection(
            home, credential, setup.preview_connection(home, credential, "kosmos"), writes, "other person"
        )

    return sign_in


@pytest.fixture
def reviewer(home):
    """The app's review list, with no window."""
    with closing(Reviewer(home)) as headless_reviewer:
        yield headless_reviewer


@pytest.fixture
def data(practice):
    return practice.kosmos.data


@pytest.fixture
def call(connect, open_dispatcher):
    """A Kosmos tool caller for the partner, with writes allowed."""
    return open_dispatcher(connect(user="partner", writes="allow"))


@pytest.fixture
def list_write_requests(practice):
    return lambda: [path for method, path in practice.kosmos.requests if method == "POST" and "/search/" not in path]


@pytest.fixture
def intercept_requests(practice):
    """Return a function that makes Kosmos serve `respond()` for requests matching `method` and `path`."""

    def intercept_requests(respond, method=None, path=""):
        async def intercept(request):
            if method in (None, request.method) and path in request.url.path:
                response = respond()
                return await response if hasattr(response, "__await__") else response
            return None

        practice.kosmos.intercept = intercept

    return intercept_requests
