"""One firm's Kosmos, without its routes: the data, the keys and what an administrator has switched on."""

import io
import json
import secrets
import textwrap
import zipfile
from datetime import date, timedelta

from desktop.sample.kosmos.call import Call, Feature
from desktop.sample.kosmos.data import Data
from desktop.sample.kosmos.records import now
from desktop.sample.service import Service
from desktop.sample.web import Json

NOTE_GRANT = timedelta(hours=24)


class Firm(Service):
    def __init__(self) -> None:
        super().__init__()
        self.data = Data()
        self.features = Feature.CORE
        self.keys: dict[str, str] = {}
        self.has_ai_provider = True
        self.has_case_file = True
        self.companion_server: str | None = None  # None: the right address
        self.dashboard_seen: dict[str, date] = {}

    def token(self, user: str = "paralegal") -> str:
        return self.keys.get(user) or self.rotate(user)

    def rotate(self, user: str = "paralegal") -> str:
        if user not in self.data.users:
            raise ValueError(f"Unknown user {user!r}. Choose from: {', '.join(self.data.users)}.")
        self.keys[user] = secrets.token_urlsafe(32)
        return self.keys[user]

    def revoke(self, user: str = "paralegal") -> None:
        self.keys.pop(user, None)

    def block(self, user: str = "paralegal") -> str:
        """What the settings page offers to copy: a JSON member, without outer braces."""
        entry = {
            "command": "uv",
            "args": ["run", "--script", "/path/to/kosmos_notes_mcp.py"],
            "env": {"KOSMOS_URL": self.url, "KOSMOS_TOKEN": self.token(user)},
        }
        return textwrap.dedent(json.dumps({"mcpServers": {"kosmos": entry}}, indent=2)[1:-1]).strip()

    def companion(self, user: str = "paralegal") -> bytes:
        """The LibreOffice extension, a zip that holds the user's key in clear."""
        config = {"server": self.companion_server or self.url, "token": self.token(user), "version": "1.0"}
        package = io.BytesIO()
        with zipfile.ZipFile(package, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("description.xml", "<description>An invented sample, not an extension.</description>")
            archive.writestr("config.json", json.dumps(config))
        return package.getvalue()

    def grant_note(self, note_id: int) -> None:
        self.data.notes[note_id].writable_until = now() + NOTE_GRANT

    def call(self, user: str, args: Json) -> Call:
        return Call(self.data, self.features, self.url, user, args)
