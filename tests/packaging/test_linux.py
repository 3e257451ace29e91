"""The frozen Linux build in a real desktop session with a real keychain, and its .deb in a Debian chroot."""

import json
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from PyInstaller.depend.bindepend import get_python_library_path
from PyInstaller.exceptions import PythonLibraryNotFoundError

from build import bundle, linux, self_test, tree
from build.dev import RELEASE_PYTHON, ROOT
from desktop import __version__
from desktop.main import open_home
from tests.support.callers import StdioClient
from tests.support.login_items import read_login_items

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the Linux build"),
    pytest.mark.timeout(1200),
    pytest.mark.packaging,
]


@pytest.fixture(scope="module")
def frozen_executable():
    try:
        get_python_library_path()
    except PythonLibraryNotFoundError:
        if platform.python_version().startswith(f"{RELEASE_PYTHON}."):
            raise  # the release's own version is never left untested
        pytest.skip("PyInstaller needs an interpreter with a shared libpython")
    return bundle.build_bundle()


@pytest.fixture
def session_environment():
    """Yield the environment of a temporary desktop session, which ends when its stdin is closed."""
    if not shutil.which("gnome-keyring-daemon"):
        pytest.skip("needs the packages that tests/support/desk.sh lists")
    script = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"
    command = [ROOT / "tests/support/desk.sh", sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield json.loads(next(command_line for command_line in process.stdout if command_line.startswith(b"{")))


def read_keychain_secrets(session_environment):
    program = """import json, secretstorage
items = secretstorage.get_default_collection(secretstorage.dbus_init()).get_all_items()
print(json.dumps([item.get_secret().decode() for item in items]))"""
    return json.loads(subprocess.check_output([sys.executable, "-c", program], env=session_environment))


def test_frozen_build_lifecycle_from_connect_to_uninstall(frozen_executable, session_environment, practice, tmp_path):
    user_directory = Path(session_environment["HOME"])
    home, config = open_home(user_directory / ".casekey"), user_directory / ".config/Claude/claude_desktop_config.json"
    config.parent.mkdir(parents=True)
    config.write_text(original_config := '{"mcpServers": {"other": {"command": "other"}}}', encoding="utf-8")
    program = shutil.copytree(frozen_executable.parent, tmp_path / "Étude Müller", symlinks=True) / "casekey"

    def run_casekey(*arguments, stdin_text=""):
        result = subprocess.run(
            [program, *arguments], env=session_environment, input=stdin_text, capture_output=True, encoding="utf-8"
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    first_token = practice.kosmos.token()
    assert "14 open matters" in run_casekey("connect", "kosmos", "--name", "kosmos", stdin_text=practice.kosmos.block())
    assert read_keychain_secrets(session_environment) == [first_token]
    assert f'Exec="{program}" "--background"' in read_login_items(user_directory)[0]

    entry = json.loads(config.read_bytes())["mcpServers"]["kosmos"]
    assert entry["command"] == str(program)
    with StdioClient(home, command=[entry["command"], *entry["args"]], HOME=str(user_directory)) as server:
        server.handshake()
        assert all(tool["description"] for tool in server.ask("tools/list")["result"]["tools"])
        assert server.call("find_matter", query="")[0].startswith("14 open matters")
        mapped_paths = " ".join(mapping.path for mapping in psutil.Process(server.process.pid).memory_maps())
        assert ("libpython" in mapped_paths, "Qt6" in mapped_paths, "PySide6" in mapped_paths) == (True, False, False)

        run_casekey("rotate", "kosmos", stdin_text=practice.kosmos.rotate("paralegal"))
        assert read_keychain_secrets(session_environment) == [second_token := practice.kosmos.token()]
        assert server.call("find_matter", query="")[0].startswith("14 open matters")
        file_contents = b"".join(file.read_bytes() for file in user_directory.rglob("*") if file.is_file())
        assert (first_token.encode() in file_contents, second_token.encode() in file_contents) == (False, False)

        run_casekey("revoke", "kosmos")
        assert (
            server.call("find_matter", query="")[1],
            read_keychain_secrets(session_environment),
            read_login_items(user_directory),
        ) == (True, [], [])

        run_casekey("connect", "obscura", "--url", practice.obscura.url, stdin_text=practice.obscura.issue_key())
        with subprocess.Popen([program], env=session_environment) as app:
            try:
                search_command = ["xdotool", "search", "--sync", "--onlyvisible", "--name", "Casekey"]
                subprocess.run(search_command, env=session_environment, check=True, timeout=120)
                run_casekey("uninstall")
                app.wait(60)
                server.process.wait(60)
            finally:
                app.kill()
    assert (read_keychain_secrets(session_environment), read_login_items(user_directory)) == ([], [])
    assert json.loads(config.read_bytes()) == json.loads(original_config)
    assert {file.name.partition("-")[0] for file in home.state_directory.iterdir()} == {"activity.db"}


@pytest.mark.skipif(
    not shutil.which("gnome-keyring-daemon"), reason="needs the packages that tests/support/desk.sh lists"
)
def test_the_self_test_passes(frozen_executable, tmp_path):
    report = tmp_path / "self-test.txt"
    assert self_test.run_self_test(frozen_executable, report), report.read_text(encoding="utf-8")
    assert __version__ in report.read_text(encoding="utf-8")


def test_bundle_includes_runtime_licenses(frozen_executable):
    notices = (frozen_executable.parent / "_internal/THIRD-PARTY-NOTICES.txt").read_text(encoding="utf-8")
    for expected in ("GNU LESSER GENERAL PUBLIC LICENSE", "PYTHON SOFTWARE FOUNDATION LICENSE", "\nmcp ", "\nkeyring "):
        assert expected in notices
    assert "\npytest " not in notices


@pytest.mark.skipif(not tree.can_create_chroot(), reason="needs Debian, and root")
def test_deb_installs_runs_and_purges_in_a_minimal_chroot(frozen_executable):
    system = platform.freedesktop_os_release()
    if system["ID"] != "debian":
        pytest.skip("a .deb names the packages of the system that built it")
    with tempfile.TemporaryDirectory(dir="/tmp") as temp_directory:  # shared with the chroot
        deb, debian = linux.make_installer(Path(temp_directory)), Path(temp_directory, "debian")
        tree.create_chroot(debian, system["VERSION_CODENAME"])

        def run_in_chroot(command_line):
            result = subprocess.run(
                tree.build_chroot_command(debian, "sh", "-ec", command_line), capture_output=True, encoding="utf-8"
            )
            assert result.returncode == 0, result.stdout + result.stderr
            return result.stdout

        run_in_chroot(f"{' '.join(tree.APT_INSTALL)} {deb}; ! command -v python3")
        assert run_in_chroot("casekey --version") == f"casekey {__version__}\n"
        assert "Kosmos now refuses the token" in run_in_chroot("cd /; casekey sample --headless")
        ldd_output = run_in_chroot("cd /opt/casekey/_internal; find . -name '*.so*' | LD_LIBRARY_PATH=$PWD xargs ldd")
        assert ("libxcb-cursor" in ldd_output, "not found" in ldd_output) == (True, False)
        subprocess.run(["desktop-file-validate", debian / "usr/share/applications/casekey.desktop"], check=True)
        run_in_chroot("apt-get purge --yes casekey")
        assert [
            path for top_directory in ("opt", "usr", "etc") for path in (debian / top_directory).rglob("*casekey*")
        ] == []
