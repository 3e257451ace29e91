from desktop.ui.review.table import STATUS_COLUMN
from tests.ui.driver import get_visible_text, wait_until


def test_denied_repeat_shows_unknown_outcome(app, open_dispatcher, set_rules, practice):
    call, fact = open_dispatcher(), {"matter_id": 5, "description": "The roof was patched"}
    set_rules(writes="allow")
    practice.kosmos.lose_reply("POST /case/api/matter/5/facts/", "502")
    call("add_fact", **fact)
    call.start("add_fact", **fact)
    wait_until(lambda: app.review.waiting)
    app.review.open()
    window = app.review.window
    (item,) = window.table.waiting
    window._review_list.deny([item.row.id])
    wait_until(lambda: item.text(STATUS_COLUMN) == "Not sent again")
    assert "1 in doubt" in get_visible_text(window)
    assert "Nothing was saved" not in get_visible_text(window)
