"""Run `casekey doctor --self-test` from the frozen executable, and save its report even on failure."""

import subprocess
import sys
from pathlib import Path

from build import bundle
from build.dev import DIST, ROOT

TIMEOUT_SECONDS = 600


def run_self_test(executable: Path, report_path: Path) -> bool:
    command: list[str | Path] = [executable, "doctor", "--self-test"]
    if sys.platform == "linux":  # a build machine has no display, tray or keychain
        command.insert(0, ROOT / "tests/support/desk.sh")
    with report_path.open("wb", buffering=0) as output:
        try:
            result = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            output.write(f"\nThe self-test had not ended after {TIMEOUT_SECONDS} seconds.\n".encode())
            return False
    return result.returncode == 0


if __name__ == "__main__":
    report_path = DIST / "self-test.txt"
    has_passed = run_self_test(bundle.build_bundle(), report_path)
    sys.stdout.buffer.write(report_path.read_bytes())
    raise SystemExit(0 if has_passed else 1)
