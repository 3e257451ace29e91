"""The app's review list in a process of its own, so that it can be killed."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from desktop.main import open_home
from tests.support.reviewer import Reviewer


class ReviewProcess:
    def __init__(self, home):
        self.process = subprocess.Popen(
            [sys.executable, "-m", __name__, home.state_directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[2],
        )
        self.review()

    def review(self, save=(), deny=()):
        """Save and deny the rows with those ids, and return the pending rows as `(id, subject, is_repeat)`."""
        with suppress(OSError):
            self.process.stdin.write(json.dumps([save, deny]).encode() + b"\n")
            self.process.stdin.flush()
        return json.loads(self.process.stdout.readline() or "[]")

    def close(self):
        self.process.kill()
        self.process.communicate()


if __name__ == "__main__":
    changes = Reviewer(open_home(Path(sys.argv[1]))).changes
    for line in sys.stdin:
        save, deny = json.loads(line)
        changes.deny(deny)
        changes.save(save)
        pending_rows = [row for row in changes.rows() if row.progress.state == "waiting"]
        print(
            json.dumps([(row.id, row.proposal.entry.subject, row.proposal.is_repeat) for row in pending_rows]),
            flush=True,
        )
