"""The GUI's texts and options for production use. The sample practice supplies a subclass."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from desktop.core.access.policy import Policy
from desktop.core.system.launch import open_in_browser

DEMO_CLIENT = "Try it"


@dataclass(frozen=True)
class Demo:
    """An example question, and the tool call that Claude would make to answer it."""

    title: str
    question: str
    tool: str
    arguments: Mapping[str, object]
    opens_review: bool = False


class Profile:
    title = "Casekey"
    banner = ""
    quit_warning = ""  # overrides the default warning about the effect of quitting on Claude's access
    login_note = "Casekey has to be running to ask for approvals."
    detects_legacy_entries = True  # whether to detect legacy entries in Claude's config file
    examples: Mapping[str, str] = {}  # by service kind, the text that a button inserts during setup
    demos: Sequence[Demo] = ()

    def format_firm_possessive(self, policy: Policy) -> str:
        """Return e.g. “Larkspur's”, for “Connect to Larkspur's Kosmos”. `policy.organization` is often a department."""
        match = re.fullmatch(r"(.+?)(?:['’]s)? IT(?: \w+)?|(.+)", " ".join(policy.organization.split()))
        name = (match[1] or match[2]) if match else ""
        is_firm_name = (
            name[:1].isupper() and len(name) <= 40 and not re.search(r"(?i)\b(IT|help ?desk|support)\b", name)
        )
        return f"{name}'s" if is_firm_name else "your firm's"

    def addresses(self, policy: Policy) -> Mapping[str, str]:
        """Return the preconfigured URLs, by service kind."""
        return policy.addresses

    def get_downloads_directory(self) -> Path:
        from platformdirs import user_downloads_path  # lazy import: not needed at GUI startup

        return user_downloads_path()

    def browse(self, url: str) -> None:
        open_in_browser(url)

    def download(self, url: str) -> None:
        self.browse(url)
