"""The locked wheels of the other release platforms."""

import sys

import pytest
from macholib.mach_o import CPU_TYPE_NAMES, LC_BUILD_VERSION
from macholib.MachO import MachO

from build.dev import COMPILED_ON_INTEL_MACS, MIN_MACOS_VERSION, RELEASE_PYTHON, ROOT
from build.macos import find_mach_o_files
from build.platforms import PLATFORMS, install_wheels

WINDOWS, APPLE_SILICON, INTEL, LINUX = PLATFORMS


def test_missing_wheel_error_names_platform_and_library(tmp_path):
    with pytest.raises(SystemExit, match=r"(?s)for Intel Macs.*pyside6-essentials"):
        install_wheels(INTEL, tmp_path, "--dry-run", macos_version="13.0")
    with pytest.raises(SystemExit, match="for Windows"):
        install_wheels(WINDOWS._replace(target="i686-pc-windows-msvc"), tmp_path, "--dry-run")


def test_release_workflow_uses_release_python():
    workflow = (ROOT / ".github/workflows/release.yml").read_text(encoding="utf-8")
    assert f'UV_PYTHON: "{RELEASE_PYTHON}"' in workflow
    assert f"python:{RELEASE_PYTHON}-" in workflow


def get_min_macos_version(header):
    versions = [command.minos for kind, command, _ in header.commands if kind.cmd == LC_BUILD_VERSION]
    return max(((version >> 16, version >> 8 & 255) for version in versions), default=(10, 0))


@pytest.mark.packaging
@pytest.mark.timeout(900)
@pytest.mark.skipif(sys.platform != "linux", reason="the same everywhere, so once is enough")
@pytest.mark.parametrize(
    ("platform", "processor", "compiled"), [(APPLE_SILICON, "ARM64", ()), (INTEL, "x86_64", COMPILED_ON_INTEL_MACS)]
)
def test_mac_wheel_binaries_match_architecture_and_min_macos_version(platform, processor, compiled, tmp_path):
    """A wheel's tags can misstate both the architecture and the minimum version."""
    install_wheels(platform, tmp_path)
    min_versions, incompatible_packages = {}, set()
    for file in find_mach_o_files(tmp_path):
        headers = MachO(file, allow_unknown_load_commands=True).headers
        matching_headers = [header for header in headers if CPU_TYPE_NAMES[header.header.cputype] == processor]
        relative_path = file.relative_to(tmp_path)
        if not matching_headers:
            incompatible_packages.add(relative_path.parts[0])
        # Qt's Python bindings name a far newer macOS than their wheel does, in 6.11 and 6.12 alike.
        elif relative_path.parts[0] not in ("PySide6", "shiboken6") or relative_path.parts[:3] == (
            "PySide6",
            "Qt",
            "lib",
        ):
            min_versions[relative_path] = get_min_macos_version(matching_headers[0])
    assert incompatible_packages == set(compiled)
    newest = max(min_versions, key=min_versions.get)
    assert "{}.{}".format(*min_versions[newest]) == MIN_MACOS_VERSION, newest
