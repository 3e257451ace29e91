"""A minimal Debian chroot, for dependencies that the host's packages would mask or lack. Requires root."""

import os
import shutil
import sys
from pathlib import Path

from build.dev import ROOT, install_debian_packages, run_command

# The mounts are in a private namespace, so none outlives the command and the chroot is always safe to delete.
_CHROOT_SCRIPT = """tree=$1 checkout=$2; shift 2
mkdir -p "$tree/checkout"; mount --bind "$checkout" "$tree/checkout"; mount --bind /tmp "$tree/tmp"
mount -t proc proc "$tree/proc"; mount --rbind /dev "$tree/dev"
exec chroot "$tree" env -C /checkout LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive "$@"
"""
APT_INSTALL = ("apt-get", "install", "-qq", "--yes", "--no-install-recommends")


def can_create_chroot() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0 and bool(shutil.which("apt-get"))


def create_chroot(chroot_directory: Path, release: str) -> None:
    install_debian_packages("debootstrap")
    shutil.rmtree(chroot_directory, ignore_errors=True)
    chroot_directory.parent.mkdir(parents=True, exist_ok=True)
    run_command("debootstrap", "--variant=minbase", release, chroot_directory)
    (chroot_directory / "etc/hosts").write_text("127.0.0.1 localhost\n", encoding="ascii")


def build_chroot_command(chroot_directory: Path, *command: str | Path) -> list[str]:
    """Return an argv that runs `command` in the chroot, in the checkout (mounted at /checkout). /tmp is shared."""
    return [
        "unshare",
        "--mount",
        "sh",
        "-ec",
        _CHROOT_SCRIPT,
        "-",
        str(chroot_directory),
        str(ROOT),
        *map(str, command),
    ]
