import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from desktop.core.errors import StateError
from desktop.core.state.idempotency_journal import JournalEntry
from tests.support.lost_responses import backdate_journal_entries


@pytest.mark.parametrize(
    ("ending", "is_repeat"), [(None, True), ("release_claim", False), ("mark_acknowledged", False)]
)
def test_only_an_unacknowledged_write_is_retained_and_for_one_day(tmp_path, ending, is_repeat):
    write = JournalEntry(tmp_path, ["as given", "as assumed"], "like")
    assert (write.is_unanswered, write.claim()) == (False, True)
    if ending:
        getattr(write, ending)()
    assert not JournalEntry(tmp_path, ["other"], "like").is_unanswered
    for seconds, is_remembered in ((24 * 3600 - 20, is_repeat), (24 * 3600 + 1, False)):
        backdate_journal_entries(tmp_path, seconds)
        for identity in ("as given", "as assumed"):
            assert JournalEntry(tmp_path, [identity], "unlike").is_unanswered == is_remembered


def test_approved_duplicate_may_be_sent_once_the_first_is_acknowledged(tmp_path):
    first = JournalEntry(tmp_path, ["same"], "like")
    first.claim()
    duplicate = JournalEntry(tmp_path, ["same"], "like")
    first.mark_acknowledged()
    assert duplicate.claim()


def test_write_saved_by_another_server_since_validation_is_blocked(tmp_path):
    first, second = (JournalEntry(tmp_path, ["same"], "like") for _ in range(2))
    first.claim()
    first.mark_acknowledged()
    assert not second.claim()


def test_only_one_concurrent_claim_of_a_write_succeeds(tmp_path):
    writes = [JournalEntry(tmp_path, ["same"], "like") for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(JournalEntry.claim, writes)) == 1


def test_acknowledging_one_send_does_not_acknowledge_another(tmp_path):
    first = JournalEntry(tmp_path, ["same"], "like")
    assert first.claim()
    assert JournalEntry(tmp_path, ["same"], "like").claim()
    first.mark_acknowledged()
    assert JournalEntry(tmp_path, ["same"], "like").is_unanswered


def test_late_save_is_present_only_if_nothing_else_explains_the_extra_copy(tmp_path):
    (first := JournalEntry(tmp_path, ["ours"], "like", copies=1)).claim()
    first.mark_saved()
    duplicates = [JournalEntry(tmp_path, ["ours"], "like", copies) for copies in (1, 2)]
    assert [(bool(entry.saved_late_at), entry.is_record_present) for entry in duplicates] == [
        (True, False),
        (True, True),
    ]
    JournalEntry(tmp_path, ["other"], "like").claim()
    assert not JournalEntry(tmp_path, ["ours"], "like", copies=2).is_record_present


def test_indistinguishable_write_counts_only_while_it_could_have_been_saved(tmp_path):
    own_write, other = (JournalEntry(tmp_path, [identity], "like") for identity in ("ours", "other"))
    own_write.claim()
    assert not own_write.has_indistinguishable_write(30)
    other.claim()
    for seconds, counts in ((100, True), (300, False)):
        backdate_journal_entries(tmp_path, seconds)
        assert own_write.has_indistinguishable_write(30) == counts
    other.mark_acknowledged()
    assert own_write.has_indistinguishable_write(30)
    backdate_journal_entries(tmp_path, 60)
    assert not own_write.has_indistinguishable_write(30)
    assert JournalEntry(tmp_path, ["ours"], "like").has_indistinguishable_write(100)
    backdate_journal_entries(tmp_path, 24 * 3600 + 1)
    JournalEntry(tmp_path, [], "")
    assert not list(tmp_path.rglob("*.saved"))


def test_clock_set_backwards_expires_no_entry(tmp_path):
    JournalEntry(tmp_path, ["same"], "like").claim()
    backdate_journal_entries(tmp_path, -3600)
    assert JournalEntry(tmp_path, ["same"], "like").is_unanswered


@pytest.mark.parametrize("step", ["stat", "unlink"])
def test_file_deleted_concurrently_by_another_server_is_tolerated(tmp_path, monkeypatch, step):
    JournalEntry(tmp_path, ["same"], "like").claim()
    backdate_journal_entries(tmp_path, 48 * 3600)
    original = getattr(Path, step)

    def delete_then_call(file, **options):
        if file.suffix == ".open":
            os.remove(file)  # noqa: PTH107  (Path's own is being replaced)
        return original(file, **options)

    monkeypatch.setattr(Path, step, delete_then_call)
    assert not JournalEntry(tmp_path, ["same"], "like").is_unanswered


def test_directory_creation_failure_stops_the_write(tmp_path):
    (tmp_path / "unsettled").touch()
    with pytest.raises(StateError, match="Nothing was sent"):
        JournalEntry(tmp_path, ["same"], "like")


def test_journal_files_are_private_and_named_differently_on_each_computer(tmp_path):
    for computer in "ab":
        JournalEntry(tmp_path / computer, ["same"], "like").claim()
    first, second = tmp_path.rglob("*.open")
    assert not {*first.name.split(".")[:2]} & {*second.name.split(".")}
    assert (first.stat().st_size, os.name == "nt" or first.stat().st_mode & 0o777 == 0o600) == (0, True)
