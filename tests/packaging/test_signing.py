"""Signing real Windows programs with a test certificate."""

import shlex
import shutil
import subprocess
import sys
from importlib.metadata import distribution

import pytest
import trustme

from build import signing
from tests.support.squid import require_program

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the command is for a POSIX shell")


class Signer:
    def __init__(self, directory):
        self.tool, authority = require_program("osslsigncode"), trustme.CA()
        self.certificate, key = directory / "certificate.pem", directory / "key.pem"
        directory.mkdir()
        authority.cert_pem.write_to_path(self.certificate)
        authority.private_key_pem.write_to_path(key)
        sign_command = shlex.join([self.tool, "sign", "-certs", str(self.certificate), "-key", str(key)])
        loop_script = f'for file; do {sign_command} -in "$file" -out "$file.new"; mv "$file.new" "$file"; done'
        self.command = shlex.join(["sh", "-ec", loop_script, "-"])

    def has_signed(self, file):
        verify_command = [self.tool, "verify", "-CAfile", self.certificate, "-in", file]
        return subprocess.run(verify_command, capture_output=True).returncode == 0


@pytest.fixture
def signer(tmp_path, monkeypatch):
    test_signer = Signer(tmp_path / "our key")
    monkeypatch.setenv(signing.SIGN_COMMAND_VARIABLE, test_signer.command)
    return test_signer


@pytest.fixture
def files(tmp_path):
    """Three files in one bundle, copied from setuptools' unsigned 32-bit and 64-bit launchers."""
    (bundle := tmp_path / "Müller & Söhne's $bundle/lib").mkdir(parents=True)
    (bundle / "notes.txt").write_text("not a program", encoding="ascii")
    sources = {"a b.exe": "cli-32.exe", "b.DLL": "cli-64.exe", "c.pyd": "gui-64.exe"}
    launchers = distribution("setuptools").locate_file("setuptools")
    return [shutil.copy(launchers / source, bundle / name) for name, source in sources.items()]


def test_unsigned_files_are_signed_and_vendor_signatures_are_preserved(signer, files, tmp_path, monkeypatch):
    vendor_signer, (*unsigned_files, vendor_file) = Signer(tmp_path / "maker's key"), files
    with monkeypatch.context() as patch:
        patch.setenv(signing.SIGN_COMMAND_VARIABLE, vendor_signer.command)
        signing.sign_files([vendor_file])
    signing.sign_directory(vendor_file.parents[1])
    assert [signer.has_signed(file) for file in files] == [True] * len(unsigned_files) + [False]
    assert vendor_signer.has_signed(vendor_file)


def test_files_are_batched_within_the_windows_command_length_limit(files, tmp_path, monkeypatch):
    libraries = [shutil.copy(files[0], files[0].with_name(f"{number:0100}.dll")) for number in range(100)]
    log = tmp_path / "lines"
    monkeypatch.setenv(signing.SIGN_COMMAND_VARIABLE, shlex.join(["sh", "-c", 'echo "$*" >>"$0"', str(log)]))
    with pytest.raises(SystemExit, match="left these unsigned"):
        signing.sign_files(libraries)
    lines = log.read_text(encoding="utf-8").splitlines()
    assert (" ".join(lines), max(map(len, lines)) < 8_191) == (" ".join(map(str, libraries)), True)


def test_failed_sign_command_fails_the_build_and_is_not_printed(files, monkeypatch):
    monkeypatch.setenv(signing.SIGN_COMMAND_VARIABLE, "false --password hunter2")
    with pytest.raises(SystemExit, match=rf"^{signing.SIGN_COMMAND_VARIABLE} failed with status 1\.$"):
        signing.sign_files(files)
