"""One input for an address or a token. Further fields appear only for values that the input lacks."""

import dataclasses
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QStandardPaths, Qt, Signal
from PySide6.QtGui import QClipboard, QContextMenuEvent, QKeyEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QRadioButton, QWidget

from desktop.facade.sites import MAX_PASTE_LENGTH, PastedConnection, parse_mcp_path, parse_origin, parse_paste
from desktop.facade.types import SERVICES, InvalidInputError
from desktop.ui.widgets import (
    Label,
    SvgIcon,
    announce_text,
    create_button,
    create_column,
    create_field,
    create_frame,
    create_icon_row,
    create_row,
    set_role,
)

_TOKEN_PATTERN = re.compile(r"[^\s./:]{25,}")  # longer than any segment of a firm's URL


def clear_secret_from_clipboard(secret: str) -> None:
    """Clear each clipboard that holds `secret`, since the next paste may be into Claude.

    On Linux that includes the selection, which a middle click pastes.
    """
    clipboard = QApplication.clipboard()
    for mode in (QClipboard.Mode.Clipboard, QClipboard.Mode.Selection):
        text, token = clipboard.text(mode), None
        with suppress(InvalidInputError):
            token = parse_paste(text).token  # an e-mail client may have wrapped the token or replaced its dashes
        if secret in text or token == secret:
            clipboard.setText("", mode)  # after `clear`, a clipboard manager restores the text


def prompt_companion_file(parent: QWidget) -> Path | None:
    downloads = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DownloadLocation)
    file, _ = QFileDialog.getOpenFileName(
        parent, "Choose the file that you downloaded", downloads, "LibreOffice companion (*.oxt)"
    )
    return Path(file) if file else None


class _PasteField(QLineEdit):
    """Shows an address and masks a token. A paste replaces the whole text, which may be masked."""

    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholderText=placeholder, echoMode=QLineEdit.EchoMode.Password)
        self._is_typing = False
        set_role(self, "field").setAccessibleName("Address or token")
        self.setMaxLength(MAX_PASTE_LENGTH + 1)  # so that a longer paste is rejected, not truncated
        self.setAcceptDrops(False)  # the main window handles dropped files

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Paste):
            self.selectAll()
        else:
            self._is_typing = not self.text() or self.echoMode() == QLineEdit.EchoMode.Normal
        super().keyPressEvent(event)
        self._is_typing = False

    @property
    def is_typing_address(self) -> bool:
        return self._is_typing and not _TOKEN_PATTERN.search(self.text())

    def set_text_visible(self, is_visible: bool) -> None:
        self.setEchoMode(QLineEdit.EchoMode.Normal if is_visible else QLineEdit.EchoMode.Password)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.selectAll()
        super().contextMenuEvent(event)


class PasteForm(QWidget):
    """`preset_urls` maps a service kind to its known URL. `kind`, if given, fixes the service."""

    edited = Signal()

    def __init__(self, preset_urls: Mapping[str, str], kind: str | None = None) -> None:
        super().__init__()
        self._preset_urls, self._kind = preset_urls, kind
        self._parsed_input = PastedConnection()
        self._companion_input: PastedConnection | None = None
        self.paste_field = _PasteField("Paste here. It stays hidden." if kind else "Your firm's address, or a token")
        self._is_address = False
        self.paste_field.setMinimumHeight(44)
        self.paste_field.textChanged.connect(self._on_text_changed)
        paste_button = create_button("Paste", lambda: self.set_input(QApplication.clipboard().text()))
        # After the user returns from the browser, the focus is still on the link that opened it.
        QShortcut(QKeySequence.StandardKey.Paste, self, paste_button.click)
        paste_button.setMinimumHeight(44)
        self._status_icon, self._status_label = SvgIcon("ok", 16), Label()
        self._status_row = create_frame(create_icon_row(self._status_icon, self._status_label))
        self._service_buttons = {
            service_kind: QRadioButton(service.label) for service_kind, service in SERVICES.items()
        }
        self._service_row = create_frame(
            create_row(Label("Which is it for?", "strong", False), *self._service_buttons.values(), None, spacing=16)
        )
        for service_button in self._service_buttons.values():
            service_button.toggled.connect(self._show_missing_fields)
        self.address = create_field("Address", "As in your browser's address bar, such as kosmos.yourfirm.com")
        self._address_label = Label(role="strong")
        self._address_label.setBuddy(self.address)
        self._address_row = create_frame(create_column(self._address_label, self.address, spacing=4))
        self._is_address_required = False
        for signal in (
            self.paste_field.textChanged,
            self.address.textEdited,
            *(radio_button.toggled for radio_button in self._service_buttons.values()),
        ):
            signal.connect(lambda *_: self.edited.emit())
        items = create_row(self.paste_field, paste_button), self._status_row, self._service_row, self._address_row
        self.setLayout(create_column(*items, spacing=10))
        self._on_text_changed()

    @property
    def kind(self) -> str | None:
        selected_kinds = (kind for kind, service_button in self._service_buttons.items() if service_button.isChecked())
        return self._infer_kind() or next(selected_kinds, None)

    def set_input(self, text: str) -> None:
        self.paste_field.setText(text)
        self.paste_field.setFocus(Qt.FocusReason.OtherFocusReason)

    def set_companion_credential(self, parsed_input: PastedConnection) -> None:
        self.paste_field.clear()
        self._companion_input = self._parsed_input = parsed_input
        self._set_status(
            "ok", f"Found a token in the companion file{f', for {parsed_input.url}' if parsed_input.url else ''}."
        )
        self._show_missing_fields()

    def clear_status(self) -> None:
        """Hide the “Found” status, which could contradict the service's response."""
        self._set_status("note", "")

    def prompt_address_correction(self, url: str) -> None:
        """Let the user edit `url`, which came with the token and gave no valid response."""
        self._parsed_input = dataclasses.replace(self._parsed_input, kind=self.kind, url=None)
        self._companion_input = self._companion_input and self._parsed_input
        self._is_address_required = True
        self.address.setText(url)
        self._show_missing_fields()

    def parse_input(self) -> PastedConnection:
        """Return a URL alone, or a token with its service kind and URL. Raises InvalidInputError if one is missing."""
        if not (self._companion_input or self.paste_field.text()):
            raise InvalidInputError(
                "The box is empty.", "Copy your token, then press Paste." if self._kind else "Type your firm's address."
            )
        if self._is_address and not (self._companion_input or self._parsed_input.url):
            # Such as a dotless host name, which could parse as a token.
            return PastedConnection(url=parse_origin(self.paste_field.text()))
        parsed_input = self._companion_input or parse_paste(self.paste_field.text(), self.kind)
        if not parsed_input.token:
            return parsed_input
        if self.kind is None:
            raise InvalidInputError("Casekey cannot tell which service that is for.", "Choose it below.")
        path = parsed_input.path if parsed_input.url else parse_mcp_path(self.address.text(), self.kind)
        return dataclasses.replace(parsed_input, kind=self.kind, url=self.resolve_url(self.kind), path=path)

    def resolve_url(self, kind: str) -> str:
        """Raises InvalidInputError, and shows the address field, if the address is not known."""
        if self._parsed_input.url:
            return self._parsed_input.url
        if not self._address_row.isHidden() and self.address.text().strip():
            return parse_origin(self.address.text())
        if kind in self._preset_urls:
            return self._preset_urls[kind]
        self._is_address_required = True
        self._show_missing_fields()
        self.address.setFocus()
        raise InvalidInputError(
            f"Casekey needs the address of your {SERVICES[kind].label}.", "Type it below, then try again."
        )

    def _infer_kind(self) -> str | None:
        matching_kinds = (kind for kind, url in self._preset_urls.items() if url == self._parsed_input.url)
        return self._kind or self._parsed_input.kind or next(matching_kinds, None)

    def _on_text_changed(self) -> None:
        self._companion_input, self._parsed_input = None, PastedConnection()
        text, status = self.paste_field.text(), ("note", "")
        is_typed = self.paste_field.is_typing_address and not self._kind
        try:
            parsed_input = parse_paste(text, self._kind)
        except InvalidInputError as error:
            if text and not is_typed:
                status = "attention", str(error)
        else:
            if not (parsed_input.token and is_typed):
                self._parsed_input = parsed_input
            if self._parsed_input.token:
                service = f"{SERVICES[kind].label} " if (kind := self._infer_kind()) else ""
                status = "ok", f"Found your {service}token{f' for {parsed_input.url}' if parsed_input.url else ''}."
            elif parsed_input.url:
                self.address.setText(parsed_input.url + parsed_input.path)  # retained for a token that is pasted next
        is_address = bool(self._parsed_input.url) and not self._parsed_input.token
        self._is_address = is_typed or is_address
        self.paste_field.set_text_visible(is_typed or (is_address and not _TOKEN_PATTERN.search(text)))
        self._set_status(*status)
        self._show_missing_fields()

    def _set_status(self, icon_name: str, text: str) -> None:
        self._status_icon.set_icon(icon_name)
        self._status_label.setText(text)
        self._status_row.setVisible(bool(text))
        if icon_name == "ok":
            announce_text(self, text)

    def _show_missing_fields(self) -> None:
        parsed_input, kind = self._parsed_input, self.kind
        self._service_row.setVisible(bool(parsed_input.token) and self._infer_kind() is None)
        is_preset = kind in self._preset_urls if kind else bool(self._preset_urls)
        is_missing = self._is_address_required or (bool(parsed_input.token) and not is_preset)
        self._address_row.setVisible(is_missing and not parsed_input.url)
        self._address_label.setText(f"Address of your {SERVICES[kind].label}" if kind else "Address")
