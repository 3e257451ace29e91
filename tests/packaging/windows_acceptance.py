"""The real installer, from install to uninstall. `dev.py test --windows` runs this with Windows Python under Wine.

It modifies the account's real directories, registry and Credential Manager, so it runs only under Wine.
"""

import csv
import ctypes
import json
import os
import shutil
import subprocess
import time
import winreg
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import trustme
import win32api
import win32clipboard
import win32con
import win32cred
import win32file
import win32gui
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from build.acceptance import UPGRADE_VERSION
from build.signing import SIGN_COMMAND_VARIABLE, SIGNED_SUFFIXES, is_signed
from desktop import __version__
from desktop.core.state.fleet.system_log import open_system_log_cursor
from desktop.main import open_home
from desktop.sample.practice import Practice
from tests.support.callers import StdioClient
from tests.support.fake_network import run_web_server
from tests.support.login_items import read_login_items
from tests.support.squid import HOST
from tests.support.windows_network import (
    run_tunnel_proxy,
    set_system_proxy,
    set_user_registry_value,
    trust_certificate_authority,
)

assert hasattr(ctypes.windll.ntdll, "wine_get_version"), "this run would wreck a real account"
pytestmark = pytest.mark.timeout(900)

INSTALLER, UPGRADE = os.environ["CASEKEY_INSTALLER"], os.environ["CASEKEY_UPGRADE"]
FIRST_RELEASE = os.environ["CASEKEY_FIRST_RELEASE"]
HKCU, HKLM = winreg.HKEY_CURRENT_USER, winreg.HKEY_LOCAL_MACHINE
UNINSTALL_KEY, POLICY_KEY = r"Software\Microsoft\Windows\CurrentVersion\Uninstall\Casekey", r"SOFTWARE\Policies\Casekey"
LOCAL, ROAMING = Path(os.environ["LOCALAPPDATA"]), Path(os.environ["APPDATA"])
SHORTCUT = "Microsoft/Windows/Start Menu/Programs/Casekey.lnk"
STATE_DIRECTORY = Path.home() / ".casekey"
PER_USER_DIRECTORY, ALL_USERS_DIRECTORY = LOCAL / "Programs/Casekey", Path(os.environ["PROGRAMFILES"]) / "Casekey"
SHARED_DIRECTORY = Path("C:/Tools/Casekey")
NON_ASCII_DIRECTORY = LOCAL / "Étude Müller & Söhne/Case key"
CLAUDE_DIRECTORIES = {
    "classic": ROAMING / "Claude",
    "package": LOCAL / "Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude",
    "store": LOCAL / "Packages/AnthropicPBC.Claude_fnn82j28hfe8t/LocalCache/Roaming/Claude",
    "moved": LOCAL / "Claude-Data/claude_pzs8sxrjxfjjc",
    "third-party": LOCAL / "Claude-3p",
    "third-party package": LOCAL / "Packages/Claude_pzs8sxrjxfjjc/LocalCache/Local/Claude-3p",
    "third-party roaming": ROAMING / "Claude-3p",
}
ORIGINAL_CONFIG = b'{\r\n  "mcpServers": {\r\n    "other": {"command": "other"}\r\n  }\r\n}'
SYSTEM_ONLY_PATH = {"PATH": r"C:\Windows\System32"}  # the bundle must bring every DLL that it needs


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return result


def run_process(command, **options):
    return subprocess.run(command, env=os.environ | SYSTEM_ONLY_PATH, capture_output=True, **options)


def run_installer(installer=INSTALLER, options=""):
    return run_process(f'"{installer}" /S {options}'.strip()).returncode


def run_uninstaller(directory):
    """Uninstall as Windows' Installed apps does. The uninstaller starts a copy of itself and returns immediately."""
    assert run_process([directory / "uninstall.exe", "/S"]).returncode == 0
    wait_until(lambda: not directory.exists())


def run_casekey(directory, *arguments, stdin_text=""):
    result = run_process([directory / "casekey.exe", *arguments], input=stdin_text, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def read_uninstall_value(hive, name="DisplayVersion"):
    with suppress(FileNotFoundError), winreg.OpenKey(hive, UNINSTALL_KEY) as key:
        return winreg.QueryValueEx(key, name)[0]
    return None


def list_credentials():
    """Enumerate credentials through the registry: CredEnumerate needs mountmgr, which build/wine.py disables."""
    with winreg.CreateKey(HKCU, r"Software\Wine\Credential Manager") as key:
        names = [winreg.QueryValue(key, winreg.EnumKey(key, index)) for index in range(winreg.QueryInfoKey(key)[0])]
    return [win32cred.CredRead(name, win32cred.CRED_TYPE_GENERIC) for name in names]


def read_saved_tokens():
    return [credential["CredentialBlob"].decode("utf-16") for credential in list_credentials()]


def find_processes(directory):
    processes = psutil.process_iter(["exe"])
    return [
        process for process in processes if process.info["exe"] and Path(process.info["exe"]).is_relative_to(directory)
    ]


def snapshot_directory(directory):
    return {path: path.read_bytes() if path.suffix == ".exe" else None for path in directory.rglob("*")}


def create_claude_config(install_type):
    config_path = CLAUDE_DIRECTORIES[install_type] / "claude_desktop_config.json"
    config_path.parent.mkdir(parents=True)
    config_path.write_bytes(ORIGINAL_CONFIG)
    return config_path


def press_keys(*keys):
    for key in keys:
        win32api.keybd_event(key, 0, 0, 0)
    for key in reversed(keys):
        win32api.keybd_event(key, 0, win32con.KEYEVENTF_KEYUP, 0)
    time.sleep(0.5)


def find_window(title):
    handle = ctypes.windll.user32.FindWindowW(None, title)  # win32gui's can raise a stale error if there is none
    return handle if handle and win32gui.IsWindowVisible(handle) else None


def connect_through_ui(block, config_path):
    """Paste `block`, then press Enter for Continue and again for Connect."""

    def paste_and_submit():
        press_keys(win32con.VK_CONTROL, ord("A"))
        press_keys(win32con.VK_CONTROL, ord("V"))
        press_keys(win32con.VK_RETURN)
        return b"serve" in config_path.read_bytes()

    wait_until(lambda: win32gui.GetForegroundWindow() == find_window("Casekey"))
    win32clipboard.OpenClipboard()
    win32clipboard.EmptyClipboard()
    win32clipboard.SetClipboardText(block, win32con.CF_UNICODETEXT)
    win32clipboard.CloseClipboard()
    wait_until(paste_and_submit)


@contextmanager
def start_registered_server(config_path):
    [entry] = [entry for name, entry in json.loads(config_path.read_bytes())["mcpServers"].items() if name != "other"]
    with StdioClient(open_home(), command=[entry["command"], *entry["args"]], **SYSTEM_ONLY_PATH) as server:
        server.handshake()
        server.name = entry["args"][1]
        yield server


def can_list_matters(server):
    return server.call("find_matter", query="")[0].startswith("14 open matters")


def assert_only_activity_log_remains(config_path):
    assert (list_credentials(), read_login_items(), read_uninstall_value(HKCU), read_uninstall_value(HKLM)) == (
        [],
        [],
        None,
        None,
    )
    assert json.loads(config_path.read_bytes()) == json.loads(ORIGINAL_CONFIG)
    assert list(config_path.parent.iterdir()) == [config_path]
    assert {path.name.partition("-")[0] for path in STATE_DIRECTORY.iterdir()} == {"activity.db"}
    leftovers = [path for top in (Path.home(), Path(os.environ["PROGRAMDATA"])) for path in top.rglob("*casekey*")]
    assert [path for path in leftovers if path != STATE_DIRECTORY and "pytest" not in str(path)] == []


@pytest.fixture(autouse=True)
def fresh_account():
    """Remove the processes, files, registry keys and credentials that a failed test left."""
    for directory in (PER_USER_DIRECTORY, ALL_USERS_DIRECTORY, NON_ASCII_DIRECTORY, SHARED_DIRECTORY):
        for program in find_processes(directory):
            with suppress(psutil.NoSuchProcess):
                program.kill()
                program.wait()
    for directory in (
        PER_USER_DIRECTORY,
        ALL_USERS_DIRECTORY,
        NON_ASCII_DIRECTORY,
        STATE_DIRECTORY,
        LOCAL / "Packages",
        LOCAL / "Claude-Data",
        *CLAUDE_DIRECTORIES.values(),
    ):
        shutil.rmtree(directory, ignore_errors=True)
    for hive, key in ((HKCU, UNINSTALL_KEY), (HKLM, UNINSTALL_KEY), (HKLM, POLICY_KEY)):
        with suppress(FileNotFoundError):
            winreg.DeleteKey(hive, key)
    for credential in list_credentials():
        win32cred.CredDelete(credential["TargetName"], credential["Type"])


def test_lifecycle_from_install_to_uninstall(practice):
    config_path = create_claude_config("classic")
    assert run_installer(options=f"/D={NON_ASCII_DIRECTORY}") == 0
    assert (read_uninstall_value(HKCU), read_uninstall_value(HKLM), (ROAMING / SHORTCUT).exists()) == (
        __version__,
        None,
        True,
    )
    assert (
        win32api.GetFileVersionInfo(
            str(NON_ASCII_DIRECTORY / "casekey.exe"), r"\StringFileInfo\040904B0\ProductVersion"
        )
        == __version__
    )

    app = subprocess.Popen([NON_ASCII_DIRECTORY / "casekey-app.exe"], env=os.environ | SYSTEM_ONLY_PATH)
    connect_through_ui(practice.kosmos.block(), config_path)
    wait_until(lambda: "find_matter" in run_casekey(NON_ASCII_DIRECTORY, "activity"))  # the window's connection test
    assert read_saved_tokens() == [practice.kosmos.token()]
    assert list_credentials()[0]["Persist"] == win32cred.CRED_PERSIST_LOCAL_MACHINE
    assert wait_until(read_login_items) == [f'"{NON_ASCII_DIRECTORY / "casekey-app.exe"}" --background']

    with start_registered_server(config_path) as server:
        assert can_list_matters(server)
        mapped_paths = " ".join(mapping.path for mapping in psutil.Process(server.process.pid).memory_maps()).lower()
        assert ("python3" in mapped_paths, "qt6" in mapped_paths) == (True, False)

        with winreg.CreateKey(HKLM, POLICY_KEY) as key:
            winreg.SetValueEx(key, "enabled", 0, winreg.REG_DWORD, 0)
            winreg.SetValueEx(key, "organization", 0, winreg.REG_SZ, "Müller IT")
        text, is_error = server.call("find_matter", query="")
        assert (is_error, "Müller IT" in text) == (True, True)
        winreg.DeleteKey(HKLM, POLICY_KEY)

        run_casekey(NON_ASCII_DIRECTORY, "rotate", server.name, stdin_text=practice.kosmos.rotate("paralegal"))
        assert (read_saved_tokens(), can_list_matters(server)) == ([practice.kosmos.token()], True)

        run_casekey(NON_ASCII_DIRECTORY, "revoke", server.name)
        assert (server.call("find_matter", query="")[1], list_credentials(), read_login_items()) == (True, [], [])
        assert json.loads(config_path.read_bytes()) == json.loads(ORIGINAL_CONFIG)

    run_casekey(NON_ASCII_DIRECTORY, "connect", "kosmos", stdin_text=practice.kosmos.block())
    registered = config_path.read_bytes(), read_saved_tokens(), read_login_items()
    with start_registered_server(config_path) as old_server:  # it has made no call yet, so it still has modules to load
        assert run_installer(UPGRADE) == 0
        assert (read_uninstall_value(HKCU), read_uninstall_value(HKCU, "InstallLocation")) == (
            UPGRADE_VERSION,
            str(NON_ASCII_DIRECTORY),
        )
        assert (config_path.read_bytes(), read_saved_tokens(), read_login_items()) == registered
        with start_registered_server(config_path) as new_server:
            assert (can_list_matters(old_server), can_list_matters(new_server), app.poll()) == (True, True, None)
            assert any(
                "casekey-lib-999" in mapping.path for mapping in psutil.Process(new_server.process.pid).memory_maps()
            )
            run_uninstaller(NON_ASCII_DIRECTORY)
            assert None not in (app.poll(), old_server.process.poll(), new_server.process.poll())
    assert_only_activity_log_remains(config_path)
    token = practice.kosmos.token()
    assert not any(token.encode() in path.read_bytes() for path in STATE_DIRECTORY.iterdir())


def test_an_upgrade_from_the_first_release_keeps_its_data(practice):
    def read_activity_rows():
        return list(csv.DictReader(run_casekey(PER_USER_DIRECTORY, "activity", "--csv").lstrip("\ufeff").splitlines()))

    def is_matter_restricted(server):
        return [server.call("read_matter", matter_id=number, section="overview")[1] for number in (1, 2)] == [
            True,
            False,
        ]

    config_path = create_claude_config("classic")
    assert run_installer(FIRST_RELEASE) == 0
    assert (read_uninstall_value(HKCU), run_casekey(PER_USER_DIRECTORY, "--version")) == ("0.1.0", "casekey 0.1.0\n")
    run_casekey(PER_USER_DIRECTORY, "connect", "kosmos", stdin_text=practice.kosmos.block())
    run_casekey(PER_USER_DIRECTORY, "access", "kosmos", "--block-matter", "1")
    with start_registered_server(config_path) as old_server:
        assert is_matter_restricted(old_server)
        run_casekey(PER_USER_DIRECTORY, "pause", "kosmos")
        registered, old_rows = (config_path.read_bytes(), read_saved_tokens(), read_login_items()), read_activity_rows()
        assert "read_matter" in {row["Action"] for row in old_rows}

        assert run_installer() == 0
        assert len(list(PER_USER_DIRECTORY.glob("casekey-lib-*"))) == 2
        with start_registered_server(config_path) as new_server:
            text, is_error = new_server.call("read_matter", matter_id=2, section="overview")
            assert (is_error, "paused" in text) == (True, True)
            run_casekey(PER_USER_DIRECTORY, "resume", "kosmos")
            assert is_matter_restricted(new_server)
        request_count = len(practice.kosmos.requests)
        assert (old_server.call("read_matter", matter_id=2, section="overview")[1], len(practice.kosmos.requests)) == (
            True,
            request_count,
        )

        assert (config_path.read_bytes(), read_saved_tokens(), read_login_items()) == registered
        migrated_rows = [{name: row[name] for name in old_rows[0]} for row in read_activity_rows()]
        assert [row for row in old_rows if row not in migrated_rows] == []
        run_uninstaller(PER_USER_DIRECTORY)
        assert old_server.process.poll() is not None
    assert_only_activity_log_remains(config_path)


def test_failed_upgrade_rolls_back():
    assert run_installer() == 0
    snapshot = snapshot_directory(PER_USER_DIRECTORY)
    # Lock the file as a virus scanner might. The installer replaces casekey.exe before it reaches this file.
    file_handle = win32file.CreateFile(
        str(PER_USER_DIRECTORY / "casekey-app.exe"), win32con.GENERIC_READ, 0, None, win32con.OPEN_EXISTING, 0, None
    )
    exit_code = run_installer(UPGRADE)
    file_handle.Close()
    assert (exit_code, read_uninstall_value(HKCU), snapshot_directory(PER_USER_DIRECTORY) == snapshot) == (
        2,
        __version__,
        True,
    )

    assert run_installer(UPGRADE) == 0
    assert len(list(PER_USER_DIRECTORY.glob("casekey-lib-*"))) == 1
    assert run_casekey(PER_USER_DIRECTORY, "--version") == f"casekey {__version__}\n"
    run_uninstaller(PER_USER_DIRECTORY)


def test_all_users_install_and_uninstall(practice):
    config_path, shortcut = create_claude_config("classic"), Path(os.environ["PROGRAMDATA"]) / SHORTCUT
    assert run_installer(options="/AllUsers") == 0
    assert (read_uninstall_value(HKLM), read_uninstall_value(HKCU), shortcut.exists(), PER_USER_DIRECTORY.exists()) == (
        __version__,
        None,
        True,
        False,
    )
    assert "14 open matters" in run_casekey(
        ALL_USERS_DIRECTORY, "connect", "kosmos", stdin_text=practice.kosmos.block()
    )
    run_uninstaller(ALL_USERS_DIRECTORY)
    assert_only_activity_log_remains(config_path)


def test_interactive_install_opens_the_setup_window():
    installer = subprocess.Popen([INSTALLER], env=os.environ | SYSTEM_ONLY_PATH)
    welcome = wait_until(lambda: find_window("Casekey Setup"))
    win32gui.PostMessage(welcome, win32con.WM_COMMAND, win32con.IDOK, 0)
    assert installer.wait(300) == 0
    wait_until(lambda: find_window("Casekey"))
    run_uninstaller(PER_USER_DIRECTORY)


@pytest.fixture
def https_kosmos(tmp_path):
    """Kosmos over https, as `localhost` and as HOST, with a certificate from its `authority`."""
    authority, certificate_path = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("localhost", HOST).private_key_and_cert_chain_pem.write_to_path(certificate_path)
    authority.cert_pem.write_to_path(
        certificate_path, append=True
    )  # Wine's own crypt32 passes a chain whose root it cannot find
    with Practice(certificate=certificate_path) as practice:
        kosmos = practice.kosmos
        kosmos.authority, kosmos.port = authority, int(kosmos.url.rpartition(":")[2])
        kosmos.url = f"https://localhost:{kosmos.port}"
        kosmos.hosts.add(HOST)
        yield kosmos


def assert_untrusted(kosmos):
    result = run_process(
        [SHARED_DIRECTORY / "casekey.exe", "connect", "kosmos"], input=kosmos.block(), encoding="utf-8"
    )
    assert (result.returncode, "does not trust" in result.stderr) == (1, True), result.stderr
    assert (list_credentials(), list(kosmos.requests)) == ([], [])


@pytest.fixture(scope="class")
def installed():
    assert run_installer(options=f"/D={SHARED_DIRECTORY}") == 0
    yield
    run_uninstaller(SHARED_DIRECTORY)


@pytest.mark.usefixtures("installed")
class TestInstalled:
    def test_connects_with_every_claude_config_location(self, practice):
        for install_type in CLAUDE_DIRECTORIES:
            config_path = create_claude_config(install_type)
            app = subprocess.Popen([SHARED_DIRECTORY / "casekey-app.exe"], env=os.environ | SYSTEM_ONLY_PATH)
            connect_through_ui(practice.kosmos.block(), config_path)
            with start_registered_server(config_path) as server:
                assert can_list_matters(server), install_type
            run_casekey(SHARED_DIRECTORY, "uninstall")
            app.wait(60)
            assert (json.loads(config_path.read_bytes()), list_credentials()) == (json.loads(ORIGINAL_CONFIG), []), (
                install_type
            )
            shutil.rmtree(config_path.parent)

    def test_https_uses_the_system_trust_store(self, https_kosmos):
        """Uses Wine's built-in crypt32, without the build/wine_certificates.c wrapper."""
        config_path = create_claude_config("classic")
        with set_user_registry_value(
            r"Software\Wine\AppDefaults\casekey.exe\DllOverrides", "crypt32", winreg.REG_SZ, "builtin"
        ):
            assert_untrusted(https_kosmos)
            trust_certificate_authority(https_kosmos.authority)
            run_casekey(SHARED_DIRECTORY, "connect", "kosmos", stdin_text=https_kosmos.block())
            with start_registered_server(config_path) as server:
                assert can_list_matters(server)
                mapped_paths = {
                    Path(mapping.path).name.lower() for mapping in psutil.Process(server.process.pid).memory_maps()
                }
                assert ("crypt32.dll" in mapped_paths, "winecrypt32.dll" in mapped_paths) == (True, False)
                assert "_wmi.pyd" not in mapped_paths  # concurrent WMI queries can hang the server

    def test_https_uses_the_configured_ca_file(self, https_kosmos, tmp_path):
        config_path, chain = create_claude_config("classic"), tmp_path / "Firm root.p7b"
        root = x509.load_pem_x509_certificate(https_kosmos.authority.cert_pem.bytes())
        chain.write_bytes(pkcs7.serialize_certificates([root], Encoding.DER))
        assert_untrusted(https_kosmos)
        run_casekey(SHARED_DIRECTORY, "settings", "--ca-file", chain)
        run_casekey(SHARED_DIRECTORY, "connect", "kosmos", stdin_text=https_kosmos.block())
        with start_registered_server(config_path) as server:
            assert can_list_matters(server)

    def test_system_proxy_and_pac_script_are_used(self, https_kosmos):
        config_path, https_kosmos.url = create_claude_config("classic"), f"https://{HOST}:{https_kosmos.port}"
        trust_certificate_authority(https_kosmos.authority)
        with run_tunnel_proxy(https_kosmos.port) as static_proxy, run_tunnel_proxy(https_kosmos.port) as pac_proxy:
            with set_system_proxy(servers=f"http=127.0.0.1:1;https={static_proxy.address}", exceptions="<local>"):
                run_casekey(SHARED_DIRECTORY, "connect", "kosmos", stdin_text=https_kosmos.block())
            pac_source = f'function FindProxyForURL(url, host) {{ return "PROXY {pac_proxy.address}"; }}'
            with (
                run_web_server(pac_source.encode()) as script,
                set_system_proxy(script=f"http://127.0.0.1:{script.server_port}/proxy.pac"),
                start_registered_server(config_path) as server,
            ):
                assert can_list_matters(server)
        assert set(static_proxy.requested_hosts) == set(pac_proxy.requested_hosts) == {f"{HOST}:{https_kosmos.port}"}

    def test_activity_is_exported_to_the_report_directory_and_the_event_log(self, practice, tmp_path):
        """Wine accepts events without storing them, so this verifies only that the export cursor advances."""
        config_path = create_claude_config("classic")
        with winreg.CreateKey(HKLM, POLICY_KEY) as key:
            winreg.SetValueEx(key, "report_folder", 0, winreg.REG_SZ, str(tmp_path))
            winreg.SetValueEx(key, "system_log", 0, winreg.REG_DWORD, 1)
        run_casekey(SHARED_DIRECTORY, "connect", "kosmos", stdin_text=practice.kosmos.block())
        with start_registered_server(config_path) as server:
            assert not server.call("read_matter", matter_id=2, section="overview")[1]
            wait_until(
                lambda: (
                    "read_matter"
                    in run_process([SHARED_DIRECTORY / "casekey.exe", "fleet", tmp_path, "--csv"]).stdout.decode()
                )
            )
        with closing(open_home().activity) as log:
            wait_until(lambda: not open_system_log_cursor(log).waiting(limit=1))
            assert open_system_log_cursor(log).mark.last_id > 0

    def test_near_matches_and_time_zones_are_in_the_bundle(self, practice):
        config_path, practice.kosmos.data.time_zone = create_claude_config("classic"), "Pacific/Kiritimati"
        run_casekey(SHARED_DIRECTORY, "connect", "kosmos", stdin_text=practice.kosmos.block())
        with start_registered_server(config_path) as server:
            assert "near matches only" in server.call("find_matter", query="Adler v. Birch")[0]
            assert "(Pacific/Kiritimati)" in server.call("agenda")[0]

    def test_the_self_test_passes(self):
        report = run_casekey(SHARED_DIRECTORY, "doctor", "--self-test")
        (Path(INSTALLER).parent / "self-test-wine.txt").write_text(report, encoding="utf-8")
        assert ("frozen build" in report, "not a frozen" in report, list_credentials()) == (True, False, [])

    @pytest.mark.skipif(not os.environ.get(SIGN_COMMAND_VARIABLE), reason=f"{SIGN_COMMAND_VARIABLE} is not set")
    def test_every_program_and_library_is_signed(self):
        files = [Path(INSTALLER), *(file for file in SHARED_DIRECTORY.rglob("*") if file.suffix in SIGNED_SUFFIXES)]
        assert SHARED_DIRECTORY / "uninstall.exe" in files
        assert [file for file in files if not is_signed(file)] == []
