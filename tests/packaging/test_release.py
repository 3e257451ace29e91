"""The release steps, with fakes of Apple's and GitHub's command-line tools."""

import base64
import json
import os
import shutil
import subprocess
import sys

import pytest

from build import macos, publish, self_test
from build.dev import ROOT
from build.platforms import PLATFORMS
from desktop import __version__

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux shell scripts")

INSTALLERS = [platform.installer.format(version=__version__) for platform in PLATFORMS]
MACH_O_MAGIC = b"\xcf\xfa\xed\xfe"


class FakePrograms:
    """Fake executables in `directory` that log each invocation."""

    def __init__(self, directory):
        self.directory, self._log = directory, directory / "calls"
        directory.mkdir()
        self._log.touch()

    def add_program(self, name, body=""):
        script = f'#!/bin/bash\necho "{name} $*" >>"{self._log}"\n{body}\n'
        (self.directory / name).write_text(script, encoding="utf-8")
        (self.directory / name).chmod(0o755)
        return self.directory / name

    def get_calls(self, prefix=""):
        return [line for line in self._log.read_text(encoding="utf-8").splitlines() if line.startswith(prefix)]


@pytest.fixture
def fake_programs(tmp_path, monkeypatch):
    programs = FakePrograms(tmp_path / "tools")
    monkeypatch.setenv("PATH", f"{programs.directory}:{os.environ['PATH']}")
    return programs


def publish_installers(directory, installers):
    for name in installers:
        (directory / name).write_text(name, encoding="ascii")
    publish.publish_release(directory)
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=directory, check=True)
    return (directory / "notes.md").read_text(encoding="utf-8")


def test_partial_release_is_published_and_rerun_uploads_missing_installers(fake_programs, tmp_path):
    fake_programs.add_program("gh", '[ "$2" != view ]')
    notes = publish_installers(tmp_path, INSTALLERS[1::2])
    assert notes.startswith("**This release has no installer for Windows, nor for Intel Macs")
    [created] = fake_programs.get_calls(f"gh release create v{__version__} --verify-tag")
    assert [name in created for name in (*INSTALLERS, "SHA256SUMS")] == [False, True, False, True, True]

    fake_programs.add_program("gh")
    notes = publish_installers(tmp_path, INSTALLERS)
    assert ("no installer" in notes, publish.read_changelog_section() in notes) == (False, True)
    uploaded, edited = fake_programs.get_calls()[-2:]
    assert all(name in uploaded and name in notes for name in INSTALLERS)
    assert edited.startswith("gh release edit")


def test_nothing_is_published_without_an_installer_of_this_version(fake_programs, tmp_path):
    fake_programs.add_program("gh")
    with pytest.raises(SystemExit, match="nothing is published"):
        publish_installers(tmp_path, ["Casekey-0.0.1-windows.exe"])
    assert fake_programs.get_calls() == []


def test_release_notes_are_the_matching_changelog_section(tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "ROOT", tmp_path)
    (tmp_path / "CHANGELOG.md").write_text("## 1.0.10\n\nB\n\n### More\n\nC\n\n## 1.0.1 (May)\n\nA\n", encoding="utf-8")
    assert (publish.read_changelog_section("1.0.10"), publish.read_changelog_section("1.0.1")) == (
        "B\n\n### More\n\nC",
        "A",
    )
    with pytest.raises(SystemExit, match="no section"):
        publish.read_changelog_section("1.0")


@pytest.fixture
def app(fake_programs, tmp_path, monkeypatch):
    """A signed app and fake Apple tools. The fake codesign reads a file's team from its last line."""
    app = tmp_path / "Casekey.app"
    app.mkdir()
    (app / "library.so").write_bytes(MACH_O_MAGIC + b"\nFIRM")
    (app / "LICENSE.txt").write_bytes(b"not code")
    fake_programs.add_program("ditto", 'cp -a "$@"')
    team = 'team=$([ -d "$3" ] && echo FIRM || tail -n +2 "$3")'
    fake_programs.add_program(
        "codesign", f'[ "$1" != --display ] || {{ {team}; [ "$team" ] && echo "TeamIdentifier=$team" >&2; }}'
    )
    fake_programs.add_program("hdiutil")
    set_notarization_result(fake_programs, "Accepted")
    monkeypatch.setattr(macos, "RETRY_DELAY_SECONDS", 0)
    for name in ("MACOS_SIGNING_IDENTITY", "APPLE_ID", "APPLE_TEAM_ID"):
        monkeypatch.setenv(name, "invented")
    monkeypatch.setenv("APPLE_APP_PASSWORD", "CANARY")
    return app


def set_notarization_result(fake_programs, status, exit_code=0):
    response = json.dumps({"id": "7", "status": status})
    fake_programs.add_program(
        "xcrun", f"case $2 in submit) echo '{response}'; exit {exit_code};; log) echo \"reasons for $3\";; esac"
    )


def test_image_is_signed_notarized_and_stapled_after_hdiutil_retry(app, fake_programs, tmp_path):
    fake_programs.add_program("hdiutil", '[ -e "$0.tried" ] || { touch "$0.tried"; exit 1; }')
    image = macos.make_installer(app, tmp_path)
    image_commands = [" ".join(call.split()[:2]) for call in fake_programs.get_calls() if str(image) in call]
    assert image_commands == [
        "hdiutil create",
        "hdiutil create",
        "codesign --sign",
        "xcrun notarytool",
        "xcrun stapler",
    ]


def test_signing_and_notarization_are_skipped_without_identity(app, fake_programs, tmp_path, monkeypatch):
    monkeypatch.delenv("MACOS_SIGNING_IDENTITY")
    macos.make_installer(app, tmp_path)
    assert (
        len(fake_programs.get_calls("hdiutil")),
        fake_programs.get_calls("codesign --sign"),
        fake_programs.get_calls("xcrun"),
    ) == (1, [], [])


def test_build_fails_after_max_hdiutil_attempts(app, fake_programs, tmp_path):
    fake_programs.add_program("hdiutil", "exit 1")
    with pytest.raises(SystemExit, match="hdiutil failed"):
        macos.make_installer(app, tmp_path)


@pytest.mark.parametrize("signature", [b"", b"\nnot set", b"\nOTHER"])
def test_signing_team_mismatch_fails_the_build(app, tmp_path, signature):
    (app / "helper.dat").write_bytes(MACH_O_MAGIC + signature)
    with pytest.raises(SystemExit, match=r"as the app is: helper\.dat$"):
        macos.make_installer(app, tmp_path)


@pytest.mark.parametrize(("exit_code", "expected_message"), [(0, "reasons for 7"), (69, "status 69")])
def test_notarization_failure_fails_the_build_without_printing_password(
    app, fake_programs, tmp_path, exit_code, expected_message
):
    set_notarization_result(fake_programs, "Invalid", exit_code)
    with pytest.raises(SystemExit, match=expected_message) as raised:
        macos.make_installer(app, tmp_path)
    assert ("CANARY" in str(raised.value), fake_programs.get_calls("xcrun stapler")) == (False, [])


def run_with_runner_environment(directory, *command, **variables):
    variables |= {"RUNNER_TEMP": str(directory), "GITHUB_ENV": str(directory / "github-env")}
    return subprocess.run(command, env=os.environ | variables, capture_output=True, encoding="utf-8")


def test_the_mac_runner_gets_an_unlocked_keychain_and_signs_only_with_a_developer_id(fake_programs, tmp_path):
    def run_packaging(certificate, **variables):
        fake_programs.add_program(
            "security", f"""[ "$1" != find-identity ] || echo '  1) AB12 "{certificate}: Invented (FIRM)"'"""
        )
        return run_with_runner_environment(
            tmp_path, ROOT / "build/runner_macos.sh", MACOS_P12_PASSWORD="invented", **variables
        )

    fake_programs.add_program("python", 'echo "signed by [$MACOS_SIGNING_IDENTITY]"')
    assert run_packaging("", MACOS_P12="").stdout == "signed by []\n"
    assert (
        len(fake_programs.get_calls("security unlock-keychain")),
        len(fake_programs.get_calls("security default-keychain")),
    ) == (1, 1)
    p12 = base64.b64encode(b"invented").decode()
    assert run_packaging("Developer ID Application", MACOS_P12=p12).stdout == "signed by [AB12]\n"
    assert (tmp_path / "github-env").read_bytes() == b"MACOS_SIGNING_IDENTITY=AB12\n"
    rejected = run_packaging("Apple Development", MACOS_P12=p12)
    assert (rejected.returncode, rejected.stdout, "no valid Developer ID" in rejected.stderr) == (1, "", True)


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell")
def test_the_windows_runner_prepares_a_signing_service_or_an_in_house_certificate(fake_programs, tmp_path):
    def run_packaging(**variables):
        stubs = "function Import-PfxCertificate { @{ Thumbprint = 'AB12' } }; function Start-Sleep {}"
        script = f"{stubs}; & '{ROOT}/build/runner_windows.ps1'"
        return run_with_runner_environment(
            tmp_path, "pwsh", "-Command", script, **{"ProgramFiles(x86)": str(tmp_path)}, **variables
        )

    for file in ("Windows Kits/10/bin/10.0.26100.0/x64/signtool.exe", "NSIS/licence"):
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
    fake_programs.add_program("choco", f'[ -e "$0.tried" ] && touch "{tmp_path}/NSIS/makensis.exe"; touch "$0.tried"')
    fake_programs.add_program("python", 'echo "[$CASEKEY_SIGN_COMMAND] [$KEY] [$SIGNED_IN]"')
    assert (run_packaging().stdout, len(fake_programs.get_calls("choco"))) == ("[] [] []\n", 2)

    service = {"CASEKEY_SIGN_COMMAND": "sign it", "CASEKEY_SIGN_SETUP": "$env:SIGNED_IN = $env:USER_ID"}
    result = run_packaging(**service, CASEKEY_SIGN_SECRETS="KEY=/a b==\r\n\r\nUSER_ID = 5%\n")
    assert result.stdout.splitlines() == ["::add-mask::/a b==", "::add-mask::5%25", "[sign it] [/a b==] [5%]"]
    assert run_packaging(WINDOWS_PFX="AAAA", WINDOWS_PFX_PASSWORD="invented").stdout.startswith(
        "[signtool sign /sha1 AB12 "
    )

    for failed in (run_packaging(CASEKEY_SIGN_SECRETS="CANARY"), run_packaging(CASEKEY_SIGN_SETUP="false")):
        assert (failed.returncode, failed.stdout, "CANARY" in failed.stderr) == (1, "", False)
    fake_programs.add_program("python", "exit 3")
    assert run_packaging().returncode


@pytest.mark.skipif(
    not shutil.which("gnome-keyring-daemon"), reason="needs the packages that tests/support/desk.sh lists"
)
def test_failed_self_test_saves_its_report(fake_programs, tmp_path):
    assert not self_test.run_self_test(
        fake_programs.add_program("casekey", "echo 'Keychain: failed'; exit 1"), tmp_path / "report"
    )
    assert "Keychain: failed" in (tmp_path / "report").read_text(encoding="utf-8")
