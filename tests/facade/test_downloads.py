import threading

import pytest
from starlette.responses import JSONResponse

from desktop.core.errors import AccessDeniedError, CasekeyError, InvalidInputError, WrongServiceError
from desktop.facade import connect as setup
from desktop.facade import downloads
from desktop.facade.downloads import DownloadWatch, DownloadWatchError
from desktop.facade.sites import find_site, get_cached_site
from desktop.facade.status import read_status
from desktop.services.kosmos.tokens import COMPANION


class ScriptedCancelEvent(threading.Event):
    """A cancel event that runs one of `steps` after each poll, and sets itself when none is left."""

    def __init__(self, *steps):
        super().__init__()
        self.steps = list(steps)

    def wait(self, timeout=None):
        self.steps.pop(0)() if self.steps else self.set()


@pytest.mark.parametrize(
    ("generation", "hides_token"), [("A", False), ("B", False), ("C", True), ("C2", True), ("C3", True)]
)
def test_token_route_and_rejection_hint_match_the_generation(
    home, practice, connect, open_dispatcher, generation, hides_token
):
    practice.kosmos.generation = generation
    site = find_site(home, practice.kosmos.url)
    assert (site.service.kind, bool(site.route.download), site.route.offers_sign_in) == (
        "kosmos",
        hides_token,
        hides_token,
    )
    call = open_dispatcher(connect())
    assert get_cached_site(home.settings.read().connection("kosmos")) == site
    old_token = practice.kosmos.token()
    practice.kosmos.rotate()
    error_text = call.refused("find_matter", query="")
    problem = read_status(home).problem
    with pytest.raises(CasekeyError) as raised:
        setup.validate_token(home, "kosmos", site.url, old_token)
    for text in (error_text, f"{problem.advice} {problem.details}", f"{raised.value} {raised.value.details}"):
        assert ("download" in text.lower(), "Claude Desktop" in text) == (hides_token, not hides_token)
        assert "Missing or invalid token" in text


def test_find_site_rejects_unknown_service_and_denied_url(home, practice):
    with pytest.raises(WrongServiceError, match="If it is your Obscura, paste your key"):
        find_site(home, practice.obscura.url)
    assert "administrator" in find_site(home, practice.obscura.url, "obscura").route.steps
    with pytest.raises(AccessDeniedError):
        find_site(home, "https://kosmos.example.com")


def test_only_a_new_complete_file_is_returned(practice, tmp_path):
    content = practice.kosmos.companion()
    (tmp_path / "kosmos-companion.oxt").write_bytes(content)
    watch, new_file = DownloadWatch(tmp_path, COMPANION), tmp_path / "kosmos-companion (2).oxt"
    for ignored_name in (f"{new_file.name}.crdownload", f"{new_file.name}.part", "other.oxt", "._kosmos-companion.oxt"):
        (tmp_path / ignored_name).write_bytes(content)
    empty_file_steps = [new_file.touch] * (downloads.MAX_FAILED_READ_COUNT + 1)
    steps = ScriptedCancelEvent(
        *empty_file_steps, lambda: new_file.write_bytes(content[:100]), lambda: new_file.write_bytes(content)
    )
    assert (watch.wait(steps), steps.steps) == (new_file, [])
    with pytest.raises(CasekeyError, match="No new download"):
        watch.wait(ScriptedCancelEvent())


def test_overwritten_file_in_new_directory_is_detected(practice, tmp_path):
    watch = DownloadWatch(directory := tmp_path / "Downloads", COMPANION)
    directory.mkdir()
    (file := directory / "kosmos-companion.oxt").write_text("<html>Sign in</html>")
    with pytest.raises(InvalidInputError, match="damaged"):
        watch.wait(ScriptedCancelEvent(*[list] * 100))
    file.write_bytes(practice.kosmos.companion())
    assert watch.wait(ScriptedCancelEvent()) == file


def test_unreadable_directory_raises_immediately(tmp_path):
    (tmp_path / "Downloads").touch()
    with pytest.raises(DownloadWatchError):
        DownloadWatch(tmp_path / "Downloads", COMPANION)


def test_unrelated_json_response_is_not_detected_as_kosmos(home, practice, intercept_requests):
    intercept_requests(lambda: JSONResponse(["status", "ok"]))
    with pytest.raises(WrongServiceError):
        find_site(home, practice.kosmos.url, "kosmos")
