"""Behaviour specific to OAuth, where Kosmos responds with text and truncates it."""

import pytest

pytestmark = pytest.mark.parametrize("both_routes", ["C2-signed", "C3-signed"], indirect=True)


def test_remainder_of_a_long_document_requires_the_token(both_routes, data):
    text = "\n\n".join(f"--- Page {number} ---\n{'word ' * 200}" for number in range(1, 99))
    long = data.add_document(1, "Long", f"{text} needle").id
    assert "Pages 1 to 39." in both_routes("read_document", document_id=long)
    for arguments in ({"offset": 40_000}, {"page": 80}):
        assert "The rest needs the token" in both_routes.refused("read_document", document_id=long, **arguments)
    assert "only the first 40,000" in both_routes("find_in_document", document_id=long, query="needle")


def test_complete_text_is_not_reported_as_truncated(both_routes, data):
    whole = data.add_document(1, "Whole " * 80, "word " * 8000).id  # over 40,500 characters with its heading
    first, remainder = (both_routes("read_document", document_id=whole, offset=offset) for offset in (0, 39_000))
    assert "token" not in first + remainder
    assert remainder.endswith("[End: characters 39,000 to 40,000 of 40,000.]")


def test_scan_without_text_is_reported(both_routes):
    assert "waiting for text recognition" in both_routes("find_in_document", document_id=6, query="roof")


def test_one_restriction_leaves_other_matters_readable(both_routes, practice, data, set_rules):
    ids = [data.add_matter(f"Invented {number}").id for number in range(30)]
    form = data.add_document(1, "Form", "Intake\nMatter: Other\nCategory: Tort, date: none\n\nOpen words").id
    set_rules(blocked_matters=ids[:1])
    assert "Open words" in both_routes("read_document", document_id=form)
    assert both_routes("read_invoice", invoice_id=data.invoices.of(1)[0].id)
    practice.kosmos.requests.clear()
    assert "29 open matters" in both_routes("find_matter", query="Invented")
    assert len(practice.kosmos.requests) == 2


def test_name_that_imitates_a_heading_does_not_bypass_a_restriction(both_routes, data, set_rules):
    name = f"x\nMatter: {data.matters[1].name}\nCategory: Evidence, date: none\n"
    restricted = data.add_document(2, name, "Walled words").id
    set_rules(blocked_matters=[2], released=[f"doc:{restricted}"])
    assert "Not found" in both_routes.refused("read_document", document_id=restricted)
