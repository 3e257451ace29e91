import re

import httpx
import pytest

from desktop.sample.practice import Practice


@pytest.fixture
def practice():
    """Always the default generation, since that is what these tests describe."""
    with Practice() as running:
        yield running


@pytest.fixture
def kosmos(practice):
    return practice.kosmos


@pytest.fixture
def client():
    """Makes HTTP clients for a service, and closes them."""
    made = []

    def make(service, headers=None):
        made.append(httpx.Client(base_url=service.url, headers=headers, trust_env=False, timeout=None))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def browser(kosmos, client):
    return client(kosmos)


@pytest.fixture
def paralegal(kosmos, client):
    return client(kosmos, {"X-Kosmos-Token": kosmos.token("paralegal")})


@pytest.fixture
def partner(kosmos, client):
    return client(kosmos, {"X-Kosmos-Token": kosmos.token("partner")})


@pytest.fixture
def section(partner):
    return lambda name, matter=1: partner.get(f"/case/api/matter/{matter}/{name}/").json()["text"]


@pytest.fixture
def press():
    """Submits the first form on a page whose button has the given label."""

    def submit(browser, page, label):
        forms = re.findall(r'<form method="post" action="([^"]+)">(.*?)<button>(.*?)</button>', page.text, re.S)
        action, inputs = next((action, inputs) for action, inputs, text in forms if text == label)
        fields = dict(re.findall(r'name="(\w+)" value="([^"]*)"', inputs))
        return browser.post(action, data=fields, follow_redirects=True)

    return submit
