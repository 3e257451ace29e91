"""Errors that prevent editing Claude's config file."""

from pathlib import Path

from desktop.core.errors import CasekeyError


class ClaudeNotFoundError(CasekeyError):
    """No config directory that Claude is known to read exists."""


class AmbiguousInstallationError(CasekeyError):
    def __init__(self, files: list[Path]) -> None:
        super().__init__(
            "This computer has more than one Claude Desktop.",
            "Choose the settings file of the one that you use.",
            "\n".join(map(str, files)),
        )
        self.files = files


class InvalidConfigError(CasekeyError):
    def __init__(self, file: Path, cause: str, line: int | None = None) -> None:
        line_suffix = f" on line {line}" if line else ""
        super().__init__(
            f"Claude’s settings file has a problem{line_suffix}: {cause}. Casekey left it as it is.",
            "Have it corrected before you open Claude again, or Claude may empty it.",
            str(file),
        )
        self.file = file
        self.cause = cause
        self.line = line


class NameConflictError(CasekeyError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"Claude already has a connection called “{name}” that Casekey did not add.",
            "Choose another name, or agree to replace that connection.",
        )
        self.name = name


class StalePreviewError(CasekeyError):
    def __init__(self, file: Path) -> None:
        super().__init__(
            "Claude’s settings file changed after the preview was made, so Casekey left it as it is.",
            "Try again to see a new preview.",
            str(file),
        )


class UnstableLocationError(CasekeyError):
    def __init__(self, program: str) -> None:
        super().__init__(
            "Casekey is running from a temporary place, where Claude would not find it later.",
            "Install Casekey (on a Mac, drag it to Applications), then open it from there.",
            program,
        )
