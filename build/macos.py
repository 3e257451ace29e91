"""Build the .dmg. MACOS_SIGNING_IDENTITY signs it; APPLE_ID, APPLE_TEAM_ID and APPLE_APP_PASSWORD notarize it."""

import json
import os
import platform
import subprocess
import tempfile
import time
from pathlib import Path

from build.bundle import COPYRIGHT, get_bundle_directory
from build.dev import DIST, MIN_MACOS_VERSION, run_command
from desktop import __version__

_FILE_ACCESS_DESCRIPTION = "Casekey reads your firm's certificate file or proxy script from where you chose it."
INFO_PLIST = {
    "CFBundleExecutable": "casekey",
    "CFBundleVersion": __version__,
    "LSBackgroundOnly": False,
    "LSMinimumSystemVersion": MIN_MACOS_VERSION,
    "LSUIElement": True,  # in the menu bar, not in the Dock
    "NSHumanReadableCopyright": COPYRIGHT,
    # macOS shows these when it asks for permission.
    "NSAppleEventsUsageDescription": "Casekey asks Claude to quit when you choose to restart it.",
    "NSDesktopFolderUsageDescription": _FILE_ACCESS_DESCRIPTION,
    "NSDocumentsFolderUsageDescription": _FILE_ACCESS_DESCRIPTION,
    "NSDownloadsFolderUsageDescription": "Casekey looks for the set-up file that you have just downloaded.",
    "NSLocalNetworkUsageDescription": "Casekey connects to your firm's Kosmos or Obscura.",
    "NSNetworkVolumesUsageDescription": "Casekey saves its reports in the shared folder that your firm chose.",
}
MAX_HDIUTIL_ATTEMPTS, RETRY_DELAY_SECONDS = 10, 5
_MACH_O_MAGIC_NUMBERS = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # single-architecture and universal


def make_installer(bundle: Path | None = None, output_directory: Path = DIST) -> Path:
    image = output_directory / f"Casekey-{__version__}-{platform.machine()}.dmg"
    with tempfile.TemporaryDirectory() as temp_directory:
        app = Path(temp_directory, "Casekey.app")
        run_command("ditto", bundle or get_bundle_directory("darwin"), app)
        (app.parent / "Applications").symlink_to("/Applications")
        _check_signatures(app)
        _create_disk_image(app.parent, image)
    if identity := os.environ.get("MACOS_SIGNING_IDENTITY"):
        run_command("codesign", "--sign", identity, "--timestamp", image)
        if os.environ.get("APPLE_ID"):
            _notarize_image(image)
    return image


def find_mach_o_files(directory: Path) -> list[Path]:
    """Return every Mach-O executable and library under `directory`, detected by magic number."""

    def is_mach_o(file: Path) -> bool:
        with file.open("rb") as stream:
            return stream.read(4) in _MACH_O_MAGIC_NUMBERS

    return [
        file for file in sorted(directory.rglob("*")) if file.is_file() and not file.is_symlink() and is_mach_o(file)
    ]


def _check_signatures(app: Path) -> None:
    """Exit if a binary's team differs from that of `app`, which would not load it. PyInstaller can miss one."""
    run_command("codesign", "--verify", "--deep", "--strict", app)
    team = _read_signing_team(app)
    if mismatched_files := [
        str(file.relative_to(app)) for file in find_mach_o_files(app) if _read_signing_team(file) != team
    ]:
        raise SystemExit(f"These are not signed as the app is: {', '.join(mismatched_files)}")


def _read_signing_team(path: Path) -> list[str]:
    """Return the TeamIdentifier lines of `path`: none if unsigned, and "not set" for an ad-hoc signature."""
    output = subprocess.run(
        ["codesign", "--display", "--verbose=2", path], capture_output=True, encoding="utf-8"
    ).stderr
    return [line for line in output.splitlines() if line.startswith("TeamIdentifier=")]


def _create_disk_image(source_directory: Path, image: Path) -> None:
    """Run hdiutil with retries for "Resource busy": https://github.com/actions/runner-images/issues/7522."""
    options = ("-volname", "Casekey", "-srcfolder", source_directory, "-format", "ULMO", "-ov")
    for _ in range(MAX_HDIUTIL_ATTEMPTS):
        if subprocess.run(["hdiutil", "create", *options, image]).returncode == 0:
            return
        time.sleep(RETRY_DELAY_SECONDS)
    raise SystemExit(f"hdiutil failed {MAX_HDIUTIL_ATTEMPTS} times.")


def _notarize_image(image: Path) -> None:
    """Notarize and staple `image`. Check the JSON status, since notarytool can exit with 0 on rejection."""
    result = json.loads(_run_notarytool("submit", str(image), "--wait", "--timeout", "45m", "--output-format", "json"))
    if result["status"] != "Accepted":
        raise SystemExit(f"Apple's verdict is {result['status']}:\n{_run_notarytool('log', result['id'])}")
    run_command("xcrun", "stapler", "staple", image)


def _run_notarytool(*arguments: str) -> str:
    """Return notarytool's stdout. Avoids `run_command`, which would print the password on failure."""
    account_options = ["--apple-id", os.environ["APPLE_ID"], "--team-id", os.environ["APPLE_TEAM_ID"]]
    command = ["xcrun", "notarytool", *arguments, *account_options, "--password", os.environ["APPLE_APP_PASSWORD"]]
    result = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8")
    if result.returncode:
        raise SystemExit(f"notarytool {arguments[0]} failed with status {result.returncode}.\n{result.stdout}")
    return result.stdout
