import html
import io
import json
import zipfile
from datetime import timedelta

import pytest

PAGE = "/settings/claude/"
COMPANION = "/case/drafts/companion/kosmos-companion.oxt"


@pytest.fixture
def browser(browser):
    """Has been past the day's dashboard as both users."""
    for user in ("paralegal", "partner"):
        browser.get("/dash/", params={"user": user})
    return browser


def config_in(package):
    return json.loads(zipfile.ZipFile(io.BytesIO(package)).read("config.json"))


@pytest.mark.parametrize("path", [PAGE, COMPANION])
def test_each_users_first_page_of_the_day_is_the_dashboard(kosmos, client, partner, path):
    browser = client(kosmos)
    assert partner.get("/case/api/matters/").status_code == 200
    assert "Dashboard" in browser.get(path, follow_redirects=True).text
    assert "paralegal" not in kosmos.keys
    assert [browser.get(path + query).status_code for query in ("", "?user=partner")] == [200, 302]
    kosmos.data.today += timedelta(days=1)
    assert [browser.get(path).status_code for _ in range(2)] == [302, 200]


def test_generate_rotate_and_revoke(kosmos, browser, press):
    kosmos.generation = "B"
    page = press(browser, browser.get(PAGE + "?user=partner"), "Generate token")
    first = kosmos.keys["partner"]
    assert "sample practice" in page.text
    assert html.escape(kosmos.block("partner")) in page.text
    page = press(browser, page, "Rotate")
    assert kosmos.keys["partner"] != first
    press(browser, page, "Revoke")
    assert kosmos.keys == {}


def test_a_key_cannot_revoke_itself(kosmos, paralegal):
    assert paralegal.post(PAGE + "revoke/", data={"user": "paralegal"}).status_code == 403
    assert "paralegal" in kosmos.keys


def test_current_builds_give_the_key_only_in_the_companion(kosmos, browser):
    download = browser.get(COMPANION)
    config = config_in(download.content)
    assert (config["server"], config["token"]) == (kosmos.url, kosmos.keys["paralegal"])
    assert download.headers["content-disposition"] == 'attachment; filename="kosmos-companion.oxt"'
    pages = browser.get(PAGE).text + browser.get("/").text
    assert f"{kosmos.url}/mcp" in pages
    assert kosmos.token() not in pages
    assert COMPANION not in pages


@pytest.mark.parametrize("switch", ["has_ai_provider", "has_case_file"])
def test_the_companion_can_be_missing(kosmos, browser, switch):
    setattr(kosmos, switch, False)
    assert (browser.get(COMPANION).status_code, kosmos.keys) == (404, {})


def test_the_companion_can_name_the_wrong_server(kosmos):
    kosmos.companion_server = "http://localhost:8000"
    config = config_in(kosmos.companion("partner"))
    assert (config["server"], config["token"]) == ("http://localhost:8000", kosmos.token("partner"))


def test_notes_are_listed_as_text_and_can_be_granted(kosmos, browser, press):
    kosmos.generation = "A"
    kosmos.data.notes[1].title = "<b>{0} $title</b>"
    page = press(browser, browser.get(PAGE), "Allow for 24 hours")
    assert "&lt;b&gt;{0} $title&lt;/b&gt;" in page.text
    assert "Interview plan" not in page.text
    assert [note.id for note in kosmos.data.notes.values() if note.writable] == [1]
