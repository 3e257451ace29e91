import pytest

from desktop.core.claude.desktop import ClaudeDesktop
from desktop.core.claude.entry import build_server_entry
from desktop.core.claude.errors import AmbiguousInstallationError, ClaudeNotFoundError
from desktop.core.claude.location import FILE_NAME
from desktop.core.claude.machine import Machine
from desktop.core.errors import InvalidInputError

CLASSIC = "AppData/Roaming/Claude"
PRIVATE = "AppData/Local/Packages/Claude_x/LocalCache/Roaming/Claude"
STORE = "AppData/Local/Packages/AnthropicPBC.Claude_y/LocalCache/Roaming/Claude"
MIGRATED = "AppData/Local/Claude-Data/claude_x"
MARKER = ".user-data-left.claude_x"
MAC = "Library/Application Support/Claude"


def create_claude(directory, platform, files=(), directories=(), selected_file=None):
    for name in (*files, *directories):
        (directory / name).mkdir(parents=True, exist_ok=True)
    for name in files:
        (directory / name / FILE_NAME).write_bytes(b"{}")
    return ClaudeDesktop(directory / ".casekey", selected_file, Machine.from_directory(directory, platform))


def add_kosmos_entry(claude):
    return claude.apply(claude.plan({"kosmos": build_server_entry("kosmos", claude.state_directory)}))


@pytest.mark.parametrize(
    ("platform", "files", "directories", "live"),
    [
        ("darwin", [], [MAC], [MAC]),
        ("darwin", [MAC], [f"{MAC}-3p"], [MAC]),
        ("darwin", [MAC, f"{MAC}-3p"], [], [MAC, f"{MAC}-3p"]),
        ("linux", [".config/Claude"], [MAC], [".config/Claude"]),
        ("linux", [], [".config/Claude-3p"], [".config/Claude-3p"]),
        ("win32", [CLASSIC], [], [CLASSIC]),
        ("win32", [CLASSIC, PRIVATE], [], [PRIVATE]),
        ("win32", [CLASSIC], [PRIVATE], [CLASSIC]),
        ("win32", [], [CLASSIC, PRIVATE], [PRIVATE]),
        ("win32", [STORE], [], [STORE]),
        ("win32", [PRIVATE, STORE], [], [STORE, PRIVATE]),
        ("win32", [PRIVATE, MIGRATED], [f"{PRIVATE}/{MARKER}"], [MIGRATED]),
        ("win32", [PRIVATE, CLASSIC], [MIGRATED], [MIGRATED]),
        ("win32", [MIGRATED, STORE], [], [MIGRATED, STORE]),
        ("win32", [PRIVATE], [f"{PRIVATE}/{MARKER}"], []),
        ("win32", [PRIVATE], ["AppData/Local/Claude-Data/~copying.claude_x"], []),
        ("win32", ["AppData/Local/Claude-3p", "AppData/Roaming/Claude-3p"], [], ["AppData/Local/Claude-3p"]),
    ],
)
def test_live_file_selection(tmp_path, platform, files, directories, live):
    location = create_claude(tmp_path, platform, files, directories).locate()
    assert location.live == [tmp_path / name / FILE_NAME for name in live]
    assert {tmp_path / name / FILE_NAME for name in files} <= set(location.candidates)


@pytest.mark.parametrize("platform", ["win32", "darwin", "linux"])
def test_missing_claude_creates_no_files(tmp_path, platform):
    claude = create_claude(tmp_path, platform)
    with pytest.raises(ClaudeNotFoundError, match="Install"):
        add_kosmos_entry(claude)
    assert claude.plan({}).is_empty
    assert claude.plan_removal(keep=["obscura"]).is_empty
    assert not claude.detect_drift({})
    assert claude.read_entries() == {}
    assert list(tmp_path.iterdir()) == []


def test_never_launched_store_package_counts_as_installed(tmp_path):
    claude = create_claude(tmp_path, "win32", directories=["AppData/Local/Packages/AnthropicPBC.Claude_x"])
    assert claude.locate().installed
    with pytest.raises(ClaudeNotFoundError, match="Open Claude once"):
        add_kosmos_entry(claude)


def test_two_installations_require_a_selected_file(tmp_path):
    with pytest.raises(AmbiguousInstallationError) as raised:
        add_kosmos_entry(create_claude(tmp_path, "win32", [PRIVATE, STORE]))
    first, second = raised.value.files
    add_kosmos_entry(create_claude(tmp_path, "win32", selected_file=second))
    assert (b"kosmos" in first.read_bytes(), b"kosmos" in second.read_bytes()) == (False, True)


def test_symlinked_directories_are_deduplicated(tmp_path):
    claude = create_claude(tmp_path, "linux", [".config/Claude"])
    (tmp_path / ".config/Claude-3p").symlink_to("Claude")
    assert claude.locate().candidates == [claude.locate().file]


def test_claude_state_file_cannot_be_selected(tmp_path):
    with pytest.raises(InvalidInputError):
        create_claude(tmp_path, "win32", [CLASSIC], selected_file=tmp_path / CLASSIC / "config.json").locate()


def test_selected_file_and_undo_follow_data_migration(tmp_path):
    claude = create_claude(tmp_path, "win32", [PRIVATE], selected_file=tmp_path / PRIVATE / FILE_NAME)
    add_kosmos_entry(claude)
    create_claude(tmp_path, "win32", directories=[MIGRATED, f"{PRIVATE}/{MARKER}"])
    (tmp_path / MIGRATED / FILE_NAME).write_bytes((tmp_path / PRIVATE / FILE_NAME).read_bytes())
    assert claude.locate().file == tmp_path / MIGRATED / FILE_NAME
    claude.apply(claude.plan_undo())
    assert claude.read_entries() == {}


@pytest.fixture
def two_config_files(tmp_path):
    add_kosmos_entry(create_claude(tmp_path, "win32", [CLASSIC]))
    claude = create_claude(tmp_path, "win32", [PRIVATE])
    add_kosmos_entry(claude)
    return claude, tmp_path / PRIVATE / FILE_NAME, tmp_path / CLASSIC / FILE_NAME


def test_managed_entry_is_removed_from_every_file(two_config_files):
    claude, first, second = two_config_files
    assert claude.detect_drift({}).leftover == ["kosmos"]
    claude.apply(claude.plan({}))
    assert first.read_bytes() == second.read_bytes() == b"{}"


def test_write_failures_are_reported_per_file(two_config_files, monkeypatch):
    claude, first, second = two_config_files
    real_replace = type(first).replace

    def fail_for_first_file(source, target):
        if target == first:
            raise PermissionError(13, "Permission denied")
        return real_replace(source, target)

    monkeypatch.setattr(type(first), "replace", fail_for_first_file)
    failures = claude.apply(claude.plan({})).failures
    assert list(failures) == [first]
    assert "Permission denied" in failures[first].title
    assert (b"kosmos" in first.read_bytes(), second.read_bytes()) == (True, b"{}")
