"""Casekey: connects Claude Desktop to Kosmos and Obscura."""

import sys
from pathlib import Path

__version__ = "0.2.0"

_PACKAGE_DIRECTORY = Path(__file__).parent
# The resources are inside the package in a wheel or bundle, and beside it in a checkout.
RESOURCES = (
    _PACKAGE_DIRECTORY / "resources"
    if (_PACKAGE_DIRECTORY / "resources").is_dir()
    else _PACKAGE_DIRECTORY.parent / "resources"
)

# Libraries call `platform` for the OS name. On Windows it queries WMI, which can hang or crash the process, unless
# importing `_wmi` fails: https://github.com/python/cpython/issues/125315
sys.modules["_wmi"] = None  # type: ignore[assignment]
