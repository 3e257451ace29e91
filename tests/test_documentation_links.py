"""Relative links in the documentation resolve."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MARKDOWN_FILES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def read_non_generated_text(page):
    """Return the text of `page` without the generated tool, command and policy key references."""
    text = page.read_text(encoding="utf-8").partition("<!-- Everything below is generated")[0]
    return re.sub(r"(?m)^\| Key \| Value .*(\n\|.*)*", "", text)


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MARKDOWN_FILES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_non_generated_text(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
