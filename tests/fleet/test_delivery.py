import json
import random
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from desktop.core.errors import StateError
from desktop.core.state.activity import Filter, progress
from desktop.core.state.activity.changes import describe_changes, parse_changes
from desktop.core.state.fleet import files, system_log
from desktop.facade.activity import prune_activity, set_retention_days
from desktop.facade.fleet import read_fleet
from desktop.facade.reporting import deliver_report, log_policy_change, poll_for_changes
from tests.support.fleet import READ_EVENT, read_merged_rows, read_stored_uids

WRITE_EVENT = replace(READ_EVENT, action="add_fact", outcome="sending")


class SimulatedKillError(BaseException):
    pass


@pytest.mark.parametrize("seed", range(8))
def test_no_row_is_lost_or_duplicated_under_random_faults(laptop, share, monkeypatch, seed):
    monkeypatch.setattr(files, "ROWS_PER_FILE", 5)
    monkeypatch.setattr(progress.ExportCursorStore.export_pending_rows, "__defaults__", (3,))
    rng, ana, pending_ids = random.Random(seed), laptop(), []
    log = ana.home.activity

    def report_with_crash(owner, name):
        original, remaining_calls = getattr(owner, name), [rng.randrange(3)]

        def call_or_crash(*args, **options):
            if (remaining_calls.append(remaining_calls.pop() - 1) or remaining_calls[0]) < 0:
                raise SimulatedKillError
            return original(*args, **options)

        with monkeypatch.context() as patch:
            patch.setattr(owner, name, call_or_crash)
            try:
                ana.report()
            except SimulatedKillError:
                return

    def report_while_offline():
        moved_share = share.rename(share.with_name("away"))
        with pytest.raises(StateError, match="report folder"):
            ana.report()
        assert not share.exists()
        moved_share.rename(share)

    def sample_report_files():
        return [file for file in sorted(share.glob("*/*.jsonl")) if rng.random() < 0.4]

    steps = [
        *[lambda: ana.record(days_ago=rng.choice([0, 40]))] * 4,
        lambda: pending_ids.append(ana.record(WRITE_EVENT)),
        lambda: pending_ids and log.finish(pending_ids.pop(0), "approved"),
        ana.report,
        report_while_offline,
        lambda: report_with_crash(Path, "replace"),
        lambda: report_with_crash(log, "compare_and_set_metadata"),
        lambda: [shutil.rmtree(directory) for directory in share.iterdir()],
        lambda: [file.unlink() for file in sample_report_files()],
        lambda: [file.write_bytes(file.read_bytes()[:-30]) for file in sample_report_files()],
    ]
    for _ in range(80):
        rng.choice(steps)()
    ana.report()
    rows = list(log.iter_rows())
    assert read_stored_uids(share) == sorted(row.uid for row in rows)
    assert read_merged_rows(share) == sorted(rows, key=lambda row: (row.time, row.id), reverse=True)


def test_a_write_is_reported_while_it_is_sent_and_then_replaced_by_its_outcome(laptop, share):
    ana = laptop()
    row_id = ana.record(WRITE_EVENT)
    ana.report()
    assert [row.outcome for row in read_merged_rows(share)] == ["sending"]
    ana.home.activity.finish(row_id, "denied", detail="pause")
    ana.report()
    assert [(row.outcome, row.detail) for row in read_merged_rows(share)] == [("denied", "pause")]


def test_rows_are_pruned_only_once_reported_and_then_stay_on_the_share(laptop, share, set_policy):
    set_policy(report_folder=str(share), retention_days=2)
    ana = laptop()
    log = ana.home.activity
    row_id = ana.record(WRITE_EVENT, days_ago=4)
    prune_activity(ana.home)
    assert len(log.rows()) == 1
    ana.report()
    log.finish(row_id, "approved")
    prune_activity(ana.home)
    assert len(log.rows()) == 1  # its outcome is still unreported
    ana.report()
    prune_activity(ana.home)
    assert log.rows() == []
    ana.record(days_ago=4)
    ana.report()
    assert [row.outcome for row in read_merged_rows(share)] == ["allowed", "approved"]


def test_transient_share_outage_loses_no_pruned_row(laptop, share, monkeypatch):
    ana = laptop()
    ana.record()
    ana.report()
    with closing(sqlite3.connect(ana.home.activity.path)) as log, log:
        log.execute("DELETE FROM events")
    ana.record()
    with monkeypatch.context() as patch, pytest.raises(StateError, match="report folder"):
        patch.setattr(files, "read_blocks", Mock(side_effect=FileNotFoundError))
        ana.report()
    ana.report()
    assert len(read_merged_rows(share)) == 2


def test_system_log_export_resumes_at_the_failed_row(laptop, monkeypatch):
    ana, send = laptop(), Mock(side_effect=[None, None, TimeoutError, None, None])
    monkeypatch.setattr(system_log, "_send_message", send)
    for size in range(4):
        ana.record(replace(READ_EVENT, size=size))
    with pytest.raises(StateError, match="system's log"):
        system_log.send_to_system_log(ana.home.activity)
    system_log.send_to_system_log(ana.home.activity)
    assert [json.loads(call.args[0])["size"] for call in send.call_args_list] == [0, 1, 2, 2, 3]


def test_replaced_or_restored_log_appends_to_reported_rows(laptop, share):
    ana = laptop()
    log = ana.home.activity
    row_id = ana.record(WRITE_EVENT)
    log.close()
    backup = log.path.read_bytes()
    log.finish(row_id, "approved")
    for content in (backup, None):
        ana.record()
        ana.report()
        log.close()
        log.path.write_bytes(content) if content else log.path.unlink()
    ana.record()
    ana.report()
    assert [row.outcome for row in read_merged_rows(share)] == ["allowed"] * 3 + ["approved"]


def test_roaming_profile_reports_each_row_once_with_its_origin_computer(laptop, share):
    first_computer = laptop(computer="DESK")
    first_computer.record()
    first_computer.report()
    second_computer = laptop(computer="COURT", state_directory=first_computer.home.state_directory)
    second_computer.record()
    second_computer.report()
    assert [row.computer for row in read_merged_rows(share)] == ["COURT", "DESK"]


def test_same_name_computers_stay_distinct_and_special_characters_round_trip(laptop, share, tmp_path):
    for number in range(2):
        fake_computer = laptop("FIRM\\zoë@x", "Mac: 2/3", tmp_path / str(number))
        fake_computer.record()
        fake_computer.report()
    assert [(report.user, report.computer) for report in read_fleet(share)] == [("FIRM\\zoë@x", "Mac: 2/3")] * 2
    assert len(read_merged_rows(share)) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_delivery_never_follows_symlinks(laptop, tmp_path):
    ana, target_directory = laptop(), tmp_path / "own"
    target_directory.mkdir()
    (target_directory / "brief").write_bytes(b"mine")
    ana.record()
    directory = ana.report()
    for file in [*directory.iterdir(), directory / "draft.part"]:
        file.unlink(missing_ok=True)
        file.symlink_to(target_directory / "brief")
    ana.report()
    shutil.rmtree(directory)
    directory.symlink_to(target_directory)
    with pytest.raises(StateError, match="link"):
        ana.report()
    assert [file.read_bytes() for file in target_directory.iterdir()] == [b"mine"]


def test_sender_is_woken_only_for_new_rows_or_state(laptop, sender_wakeups):
    ana = laptop()
    log_policy_change(ana.home)
    ana.report()
    poll_for_changes(ana.home)
    assert not sender_wakeups
    ana.record()
    poll_for_changes(ana.home)
    assert len(sender_wakeups) == 1
    ana.report()
    ana.home.settings.path.write_bytes(b"{")
    poll_for_changes(ana.home)
    assert len(sender_wakeups) == 2
    ana.report()
    assert "damaged" in read_fleet(ana.share)[0].health


def test_report_contains_state_but_no_token_content_or_search_terms(
    home, call, practice, share, set_policy, sender_wakeups
):
    set_policy(report_folder=str(share), max_token_days=90, blocked_matters=[2])
    call("search_matter", matter_id=1, query="zebrafish")
    deliver_report(home, str(share))
    ((connection,),) = [report.state.connections for report in read_fleet(share)]
    assert (connection.url, connection.token_days, connection.limits.blocked_matters) == (practice.kosmos.url, 0, {2})
    written = "".join(file.read_text(encoding="utf-8") for file in share.glob("*/*"))
    assert "search_matter" in written
    assert not [text for text in ("zebrafish", practice.kosmos.token("partner")) if text in written]
    home.log_user_action("kosmos", "pause")
    assert not sender_wakeups  # the sample's activity is never exported automatically


def get_action_details(home, action):
    return [row.detail for row in reversed(home.activity.rows(Filter(action=action)))]


def test_rule_and_retention_changes_log_a_diff(home, connect, set_rules):
    connect()
    set_rules(writes="off", blocked_matters=[9, 7])
    set_rules(blocked_matters=[9], only_matters=[1])
    set_retention_days(home, 30)
    set_retention_days(home, 30)
    assert get_action_details(home, "rules") == [
        "writes off (was ask), blocked_matters added 7 9",
        "blocked_matters removed 7, only_matters on, only_matters added 1",
    ]
    assert get_action_details(home, "retention") == ["retention_days 30 (was 365)"]


def test_a_policy_change_is_logged_once_without_other_peoples_limits(home, set_policy):
    log_policy_change(home)
    assert not home.activity.path.exists()
    for keys in (
        {"blocked_matters": [3], "people": {"someone.else": {"blocked_matters": [44]}}},
        {"retention_days": 9},
    ):
        set_policy(**keys)
        log_policy_change(home)
        log_policy_change(home)
    first, second = [
        [change for change in parse_changes(text) if change.name != "fingerprint"]
        for text in get_action_details(home, "policy")
    ]
    assert first == [("blocked_matters", "added", ["3"])]
    assert [change[:2] for change in second] == [("retention_days", "9"), ("blocked_matters", "removed")]


def test_invalid_policy_is_not_logged_as_a_removed_restriction(home, set_policy):
    for text in ('{"blocked_matters": [3]}', "{", '{"blocked_matters": [3]}'):
        set_policy(text)
        log_policy_change(home)
    _, broken, repaired = get_action_details(home, "policy")
    assert ("enabled off" in broken, "enabled on" in repaired) == (True, True)
    assert "blocked_matters" not in broken + repaired


def test_long_id_list_is_split_across_rows_without_loss():
    texts = describe_changes({"blocked_matters": []}, {"blocked_matters": list(range(1000, 1500))})
    assert max(map(len, texts)) <= 500
    assert [int(item) for text in texts for change in parse_changes(text) for item in change.items] == list(
        range(1000, 1500)
    )
