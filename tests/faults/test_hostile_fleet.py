"""One valid computer report among mutated ones, through every command that reads the report directory."""

import csv
import io
import json
import random
import re
import shutil
from collections import Counter

from desktop.facade.fleet import FleetQuery, read_latest_rows
from desktop.main import main
from tests.faults.test_under_load import SCALE
from tests.support.fleet import make_connection_state, write_computer_report
from tests.support.fuzzed_fleet import write_fuzzed_report

MUTATED_COMPUTER_COUNT = 12  # per report directory
ALLOWED_HTML_TAGS = {"h1", "h2", "p", "table", "thead", "tbody", "tr", "th", "td", "ul", "li", "header", "body", "html"}


def test_mutated_reports_are_escaped_and_do_not_hide_valid_ones(
    home, connect, practice, data, tmp_path, capsys, request
):
    def run_cli(*arguments):
        main([*map(str, arguments), "--home", str(home.state_directory)])
        output, errors = capsys.readouterr()
        assert (output.removeprefix("\ufeff") + errors).replace("\n", "").isprintable()
        assert all(line.startswith("Not read in full: ") for line in errors.splitlines()), errors
        counts["named as damaged"] += len(errors.splitlines()) if "--csv" in arguments else 0
        return output

    connect()
    report_directory, report_file, counts = tmp_path / "share", tmp_path / "report.html", Counter()
    original_limit = csv.field_size_limit(1 << 30)
    request.addfinalizer(lambda: csv.field_size_limit(original_limit))
    for seed in range(10 * SCALE):
        report_directory.mkdir()
        write_computer_report(
            report_directory, "ana", rows=[{}] * 3, connections=[make_connection_state(url=practice.kosmos.url)]
        )
        rng = random.Random(seed)
        for index in range(MUTATED_COMPUTER_COUNT):
            write_fuzzed_report(report_directory, index, rng)

        table = run_cli("fleet", report_directory).splitlines()
        assert (len(table), sum(line.startswith("ana ") for line in table)) == (MUTATED_COMPUTER_COUNT + 4, 1)
        computers = json.loads(run_cli("fleet", report_directory, "--json"))
        assert (len(computers), sum(computer["user"] == "ana" for computer in computers)) == (
            MUTATED_COMPUTER_COUNT + 1,
            1,
        )
        counts["states read"] += sum(bool(computer["state"]) for computer in computers) - 1

        exported = run_cli("fleet", report_directory, "--csv")
        lines = list(csv.reader(io.StringIO(exported)))
        assert ({len(cells) for cells in lines}, sum(cells[1] == "ana" for cells in lines)) == ({14}, 3)
        for cells in (*lines, *csv.reader(io.StringIO(exported), delimiter=";")):
            assert not [cell for cell in cells if re.match(r"\s*[=+@-](?!\d+$)", cell)]
        counts["rows read"] += len(lines) - 4

        run_cli("report", "--matter", 1, "--output", report_file, "--fleet", report_directory)
        body = report_file.read_text(encoding="utf-8").partition("<body>")[2]
        assert body.replace("\n", "").isprintable()
        assert set(re.findall(r"</?(\w+)", body)) <= ALLOWED_HTML_TAGS
        assert ">ana</td>" in body
        assert data.matters[1].name in body
        shutil.rmtree(report_directory)
    assert min(counts.values()) > 0
    print(f"{(seed + 1) * MUTATED_COMPUTER_COUNT} mutated computers, {dict(counts)}")


def test_future_dated_rows_do_not_displace_the_latest_rows(tmp_path):
    write_computer_report(tmp_path, "ana", rows=[{}])
    write_computer_report(tmp_path, "mal", rows=[{"time": 3e10}] * 600)
    rows, unread_files = read_latest_rows(tmp_path, FleetQuery(), 500, lambda fraction_done: None)
    assert (rows[0].user, rows[-1].user, list(unread_files)) == ("mal", "ana", ["mal@PC"])
