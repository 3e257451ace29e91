"""Publish a directory's installers as this version's GitHub release. Requires only Python and `gh`."""

import hashlib
import re
import subprocess
import sys
from pathlib import Path

from build.dev import MIN_MACOS_VERSION, ROOT, run_command
from build.platforms import PLATFORMS
from desktop import __version__


def read_changelog_section(version: str = __version__) -> str:
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    if not (section := re.search(rf"(?ms)^## {re.escape(version)}(?: [^\n]*)?\n(.+?)(?=^## |\Z)", changelog)):
        raise SystemExit(f"CHANGELOG.md has no section for {version}.")
    return section[1].strip()


def publish_release(directory: Path) -> None:
    expected_installers = {
        platform.name: directory / platform.installer.format(version=__version__) for platform in PLATFORMS
    }
    built_installers = {name: file for name, file in expected_installers.items() if file.exists()}
    if not built_installers:
        raise SystemExit("No installer was built, so nothing is published.")
    lines = []
    if missing := [name for name in expected_installers if name not in built_installers]:
        lines += [f"**This release has no installer for {', nor for '.join(missing)}: the build failed.**", ""]
    lines += [f"- {name}: `{file.name}`" for name, file in built_installers.items()]
    lines += [
        "",
        f"The oldest systems: Windows 10, macOS {MIN_MACOS_VERSION}, Debian 12 and Ubuntu 24.04.",
        "",
        read_changelog_section(),
    ]
    notes_file, checksum_file = directory / "notes.md", directory / "SHA256SUMS"
    notes_file.write_text("\n".join(lines) + "\n", encoding="utf-8")
    rows = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in built_installers.values()]
    checksum_file.write_text("".join(rows), encoding="ascii")

    tag, files = f"v{__version__}", [*built_installers.values(), checksum_file]
    if subprocess.run(["gh", "release", "view", tag], capture_output=True).returncode:
        title = f"Casekey {__version__}"
        run_command(
            "gh", "release", "create", tag, "--verify-tag", "--title", title, "--notes-file", notes_file, *files
        )
    else:  # the release exists: a failed build was rerun
        run_command("gh", "release", "upload", tag, "--clobber", *files)
        run_command("gh", "release", "edit", tag, "--notes-file", notes_file)


if __name__ == "__main__":
    publish_release(Path(sys.argv[1]).resolve())
