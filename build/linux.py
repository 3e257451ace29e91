"""Build the Debian package."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from build.bundle import PUBLISHER, get_bundle_directory
from build.dev import DIST, ROOT, install_debian_packages, run_command
from desktop import RESOURCES, __version__

_CONTROL_TEMPLATE = """Package: casekey
Version: {version}
Architecture: {architecture}
Maintainer: {publisher}
Installed-Size: {kilobytes}
Depends: {libraries}, ca-certificates, fontconfig-config
Recommends: gnome-keyring | kwalletmanager | keepassxc, xdg-utils
Section: utils
Priority: optional
Description: Connect Claude Desktop to Kosmos and Obscura
 Gives Claude access to a law firm's practice and document management, keeps
 the token in the keychain, and takes access away with one click.
 .
 Before removing this package, each user should run "casekey uninstall".
"""


def make_installer(output_directory: Path = DIST) -> Path:
    install_debian_packages("dpkg-dev")
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], encoding="ascii").strip()
    deb = output_directory / f"casekey_{__version__}_{architecture}.deb"
    with tempfile.TemporaryDirectory() as temp_directory:
        package_root = Path(
            temp_directory, "debian/casekey"
        )  # where dpkg-shlibdeps looks for a package's own libraries
        shutil.copytree(get_bundle_directory("linux"), package_root / "opt/casekey", symlinks=True)
        for source, destination in (
            (ROOT / "build/casekey.desktop", "applications/casekey.desktop"),
            (RESOURCES / "icons/casekey.svg", "icons/hicolor/scalable/apps/casekey.svg"),
            (ROOT / "LICENSE", "doc/casekey/copyright"),
            (package_root / "opt/casekey/_internal/THIRD-PARTY-NOTICES.txt", "doc/casekey/THIRD-PARTY-NOTICES.txt"),
        ):
            (package_root / "usr/share" / destination).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, package_root / "usr/share" / destination)
        for name in ("usr/bin", "DEBIAN"):
            (package_root / name).mkdir()
        (package_root / "usr/bin/casekey").symlink_to("/opt/casekey/casekey")
        files = [file for file in package_root.rglob("*") if file.is_file() and not file.is_symlink()]
        control = _CONTROL_TEMPLATE.format(
            version=__version__,
            architecture=architecture,
            publisher=PUBLISHER,
            kilobytes=sum(file.stat().st_size for file in files) // 1024,
            libraries=_compute_package_dependencies(Path(temp_directory), files),
        )
        (package_root / "DEBIAN/control").write_text(control, encoding="utf-8")
        run_command("chmod", "-R", "u=rwX,go=rX", package_root)  # independent of the umask
        run_command("dpkg-deb", "-Zxz", "-z3", "--root-owner-group", "--build", package_root, deb)
    return deb


def _compute_package_dependencies(temp_directory: Path, files: list[Path]) -> str:
    """Return the Depends value: the packages, with minimum versions, that the binaries in `files` link to."""
    binaries = [file for file in files if ".so" in file.suffixes or file.name == "casekey"]
    (temp_directory / "debian/control").write_text("Source: casekey\n\nPackage: casekey\nArchitecture: any\n", "ascii")
    library_path_options = {f"-l{file.parent}" for file in binaries}
    result = subprocess.run(
        ["dpkg-shlibdeps", "-O", *library_path_options, *binaries], cwd=temp_directory, capture_output=True, text=True
    )
    if result.returncode:
        raise SystemExit(f"Could not work out the package's dependencies:\n{result.stderr}")
    return result.stdout.strip().removeprefix("shlibs:Depends=")
