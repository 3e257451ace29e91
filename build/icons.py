"""Render the application icon in each platform's format."""

from pathlib import Path

from PIL import Image
from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

from desktop import RESOURCES

SVG_PATH = RESOURCES / "icons/casekey.svg"


def write_icons(output_directory: Path) -> None:
    """Write casekey.png, casekey.ico and casekey.icns to `output_directory`."""
    reader = QImageReader(str(SVG_PATH))
    reader.setScaledSize(QSize(1024, 1024))
    if not reader.read().save(str(output_directory / "casekey.png")):
        raise SystemExit(f"Could not draw {SVG_PATH}: {reader.errorString()}")
    with Image.open(output_directory / "casekey.png") as image:
        image.save(output_directory / "casekey.ico")
        image.save(output_directory / "casekey.icns")
