"""The shared libraries and licenses that go into the bundle."""

import shutil
import subprocess
import sys
from importlib.metadata import Distribution

import pytest

from build.libraries import read_license
from build.smoke import check_shared_libraries
from build.trim import trim_bundle

needs_linux_compiler = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc"
)


@pytest.mark.parametrize(
    ("metadata", "files", "expected"),
    [
        ("", {"LICENSE": "Full text"}, "Full text"),
        ("License-Expression: MIT\n", {}, "MIT"),
        ("License: BSD\n", {}, "BSD"),
    ],
)
def test_a_license_is_read_from_any_of_its_locations(tmp_path, metadata, files, expected):
    assert read_license(create_distribution(tmp_path, metadata, files)) == expected


def test_a_library_without_a_license_fails_the_build(tmp_path):
    with pytest.raises(SystemExit, match="example 1 has no license"):
        read_license(create_distribution(tmp_path, "", {}))


def create_distribution(parent_directory, metadata, files):
    directory = parent_directory / "example-1.dist-info"
    directory.mkdir()
    files = {**files, "METADATA": f"Name: example\nVersion: 1\n{metadata}"}
    files["RECORD"] = "".join(f"{directory.name}/{name},,\n" for name in files)
    for name, text in files.items():
        (directory / name).write_text(text, encoding="utf-8")
    return Distribution.at(directory)


def compile_library(path, source, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, "-xc", "-", *options], input=source.encode(), check=True)
    return path


def compile_dependency(directory, symbol_version):
    directory.mkdir(exist_ok=True)
    version_script = directory / "versions.map"
    version_script.write_text(f"{symbol_version} {{ global: *; }};", encoding="ascii")
    options = f"-Wl,-soname,libexample.so.3,--version-script={version_script}"
    return compile_library(directory / "libexample.so.3", "int example(void) { return 0; }", options)


@pytest.fixture
def dependency(tmp_path):
    """A library that an interpreter ships, as conda's does OpenSSL."""
    return compile_dependency(tmp_path / "interpreter", "EXAMPLE_3.4")


@pytest.fixture
def extension(dependency):
    """An extension module that finds `dependency` through a relative run path."""
    source = "int example(void); int call(void) { return example(); }"
    options = (f"-L{dependency.parent}", f"-l:{dependency.name}", "-Wl,-rpath,$ORIGIN/..")
    return compile_library(dependency.parent / "lib-dynload/_example.so", source, *options)


@needs_linux_compiler
def test_the_interpreters_library_replaces_a_system_library_of_the_same_name(dependency, extension):
    collected = [
        (dependency.name, f"/usr/lib/{dependency.name}", "BINARY"),
        ("libunrelated.so.1", "/usr/lib/libunrelated.so.1", "BINARY"),
        ("python3/lib-dynload/_example.so", str(extension), "EXTENSION"),
    ]
    sources = {destination: source for destination, source, _ in trim_bundle(collected, [])[0]}
    assert sources.keys() == {dependency.name, "python3/lib-dynload/_example.so"}
    assert dependency.samefile(sources[dependency.name])


@needs_linux_compiler
def test_a_missing_or_outdated_library_fails_the_build(dependency, extension, tmp_path):
    bundle_directory = tmp_path / "bundle"
    bundle_directory.mkdir()
    shutil.copy(extension, bundle_directory)
    with pytest.raises(SystemExit, match=r"libexample\.so\.3 => not found"):
        check_shared_libraries(bundle_directory)
    compile_dependency(bundle_directory, "EXAMPLE_3.0")
    with pytest.raises(SystemExit, match=r"EXAMPLE_3\.4' not found"):
        check_shared_libraries(bundle_directory)
    shutil.copy(dependency, bundle_directory)
    check_shared_libraries(bundle_directory)
