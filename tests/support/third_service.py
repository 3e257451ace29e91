"""Run as a program, this is Casekey with the invented service Docket in its registry."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from desktop.core.claude import entry
from desktop.main import main
from desktop.services.registry import SERVICES
from tests.support.docket.client import TOKEN, URL  # noqa: F401
from tests.support.docket.service import DocketService


def get_console_command():
    return [sys.executable, "-P", __file__]


if __name__ == "__main__":
    SERVICES["docket"] = DocketService()
    entry.get_console_command = get_console_command
    sys.exit(main())
