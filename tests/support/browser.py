"""A fake browser. Run as a program, it replaces xdg-open and saves to ~/Downloads."""

import itertools
import os
import sys
from pathlib import Path

import httpx


def download_file(url, directory):
    """Download `url` as Chrome does: to a partial file, then a unique name. Return None if it is no attachment."""
    response = httpx.get(url, trust_env=False, follow_redirects=True, timeout=None)
    if "attachment" not in response.headers.get("content-disposition", ""):
        return None
    directory.mkdir(exist_ok=True)
    name = Path(response.headers["content-disposition"].split('"')[1])
    numbered_names = (f"{name.stem} ({number}){name.suffix}" for number in itertools.count(1))
    file = next(
        directory / candidate
        for candidate in itertools.chain([name], numbered_names)
        if not (directory / candidate).exists()
    )
    (partial_file := file.with_name(f"{file.name}.crdownload")).write_bytes(response.content)
    return partial_file.rename(file)


def install_fake_browser(directory):
    """Install this module as xdg-open in `directory` and return the new PATH. URLs are logged to ~/opened."""
    (opener := directory / "xdg-open").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" "$1"\n')
    opener.chmod(0o700)
    return f"{directory}{os.pathsep}{os.environ['PATH']}"


if __name__ == "__main__":
    download_file(sys.argv[1], Path.home() / "Downloads")
    with (Path.home() / "opened").open("a") as log:
        log.write(f"{sys.argv[1]}\n")
