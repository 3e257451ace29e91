"""The Save As dialog."""

from pathlib import Path

from PySide6.QtCore import QStandardPaths
from PySide6.QtWidgets import QFileDialog, QWidget


def prompt_save_path(parent: QWidget, title: str, default_name: str, file_filter: str) -> Path | None:
    """Start in Documents: Qt's default is the working directory, which is often the installation directory."""
    documents = Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation))
    directory = documents if documents.is_dir() else Path.home()
    file, _ = QFileDialog.getSaveFileName(parent, title, str(directory / default_name), file_filter)
    return Path(file) if file else None
