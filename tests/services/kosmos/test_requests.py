"""Request counts of common tasks, since Kosmos is rate-limited, and the size of the tool list."""

import json

import pytest

from desktop.services.kosmos.tools.catalog import TOOLS
from tests.services.kosmos.scan_helpers import disable_throttling  # noqa: F401


def test_a_search_of_a_matters_documents_fetches_each_and_checks_them_together(both_routes, practice, data):
    practice.kosmos.requests.clear()
    text = both_routes("find_in_matter", matter_id=1, query="estimate")
    assert "doc 7: The text is withheld" in text
    # The list, the ranking and the check; and two more for the marked document.
    assert len(practice.kosmos.requests) == 3 + len(data.documents.of(1)) + 2


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.name)
def test_schema_omits_trivial_bounds_and_defaults(tool):
    assert not any(substring in json.dumps(tool.schema) for substring in (str(2**53 - 1), '"title"', '"default": 0'))


def test_omitted_bounds_are_still_enforced(call):
    for matter_id in (0, 2**53):
        assert "`matter_id`" in call.refused("matter_brief", matter_id=matter_id)
