"""The Settings page: preferences that apply to all connections."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QLineEdit

from desktop import __version__
from desktop.facade import preferences
from desktop.facade.maintenance import set_start_at_login
from desktop.facade.registration import choose_claude_file, find_claude_file
from desktop.ui.background import run_in_background
from desktop.ui.context import AppContext
from desktop.ui.flows.claude_change import prompt_claude_file
from desktop.ui.formatting import format_locked_by
from desktop.ui.pages.page import Page, create_heading
from desktop.ui.widgets import (
    Label,
    create_button,
    create_card,
    create_check_box,
    create_column,
    create_field,
    create_frame,
    create_row,
    set_checked_silently,
)

PROXY_HINT = "The address of a proxy or of a proxy script, or the word “direct” for no proxy."


class SettingsPage(Page):
    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self._autostart_switch = create_check_box(
            "Start Casekey when I sign in to this computer",
            lambda is_checked: self.run_save(lambda: set_start_at_login(self.home, is_checked)),
        )
        self._autostart_switch.setEnabled(self.home.has_login_item)
        self._proxy = create_field("Proxy", "Leave empty to use this computer's setting")
        self._saved_proxy = ""
        self._proxy.returnPressed.connect(self._save_proxy)
        self._proxy_save = create_button("Save proxy", self._save_proxy)
        self._user, self._password = (
            create_field("Proxy user name", "User name"),
            create_field("Proxy password", "Password"),
        )
        self._password.setEchoMode(QLineEdit.EchoMode.Password)
        self._password.returnPressed.connect(self._save_login)
        login_save = create_button("Save password", self._save_login)
        self._login_form = create_frame(create_row(self._user, self._password, login_save))
        self._login_form.hide()
        self._login_state = Label()
        self._login_enter = create_button("Enter password…", self._show_login_form)
        self._login_forget = create_button(
            "Forget", lambda: self.run_save(lambda: preferences.erase_proxy_login(self.home))
        )
        self._ca_file, self._claude_file = Label(), Label()
        self._ca_choose = create_button("Choose certificate…", self._choose_ca_file)
        self._ca_remove = create_button(
            "Remove", lambda: self.run_save(lambda: preferences.set_ca_file(self.home, None))
        )
        self._proxy_note, self._ca_lock_note = Label(role="muted"), Label(role="muted")
        self._auto_detect_button = create_button(
            "Find it automatically", lambda: self.run_save(lambda: choose_claude_file(self.home, None))
        )
        self._claude_choose = create_button("Choose file…", self._choose_claude_file)
        repair_buttons = (
            create_button("Repair", lambda: app.open_repair_dialog("repair")),
            create_button("Undo last change…", lambda: app.open_repair_dialog("undo")),
        )
        self.set_up_layout(
            create_heading("Settings", f"Casekey {__version__}"),
            create_card("Start-up", self._autostart_switch, Label(app.profile.login_note, "muted")),
            create_card(
                "Office network",
                Label("Needed only if IT has given you a proxy or a certificate file.", "muted"),
                create_column(
                    Label("Proxy", "strong"), create_row(self._proxy, self._proxy_save), self._proxy_note, spacing=4
                ),
                Label("The proxy's user name and password", "strong"),
                create_row(self._login_state, self._login_forget, self._login_enter, stretch_index=0),
                self._login_form,
                Label("The firm's certificate file", "strong"),
                create_row(self._ca_file, self._ca_remove, self._ca_choose, stretch_index=0),
                self._ca_lock_note,
            ),
            create_card(
                "Claude's settings file",
                self._claude_file,
                create_row(self._claude_choose, self._auto_detect_button, None),
                create_row(*repair_buttons, None),
            ),
            None,
        )

    def refresh_content(self) -> None:
        settings, policy = self.app.overview.settings, self.app.overview.policy
        set_checked_silently(self._autostart_switch, settings.start_at_login)
        if self._saved_proxy != (proxy := policy.proxy or settings.proxy):  # otherwise preserve unsaved input
            self._saved_proxy = proxy
            self._proxy.setText(proxy)
        self._ca_file.setText(policy.ca_file or settings.ca_file or "None. This computer's own certificates are used.")
        self._ca_remove.setVisible(bool(settings.ca_file) and not policy.ca_file)
        has_login = bool(settings.proxy_login_id)
        self._login_state.setText("Kept in this computer's keychain." if has_login else "None. Most proxies need none.")
        self._login_forget.setVisible(has_login)
        for note, default_text, is_locked, controls in (
            (self._proxy_note, PROXY_HINT, policy.proxy, (self._proxy, self._proxy_save)),
            (self._ca_lock_note, "", policy.ca_file, (self._ca_choose,)),
        ):
            note.set_text_or_hide(format_locked_by(policy) if is_locked else default_text)
            for control in controls:
                control.setEnabled(not is_locked)
        self._auto_detect_button.setVisible(bool(settings.claude_file))
        self._claude_choose.setEnabled(not self.home.has_scratch_claude)
        show_path = self._claude_file.setText
        run_in_background(
            self, lambda: str(find_claude_file(self.home)), show_path, lambda error: show_path(str(error))
        )

    def _save_proxy(self) -> None:
        text = self._proxy.text()
        self.run_save(
            lambda: preferences.set_proxy(self.home, text), lambda _: self.messages.show_message("The proxy is saved.")
        )

    def _show_login_form(self) -> None:
        self._login_enter.hide()
        self._login_form.show()
        self._user.setFocus()

    def _save_login(self) -> None:
        proxy, user, password = self._proxy.text(), self._user.text(), self._password.text()
        is_edited = self._proxy.isEnabled() and proxy != self._saved_proxy

        def save_login() -> None:
            if is_edited:  # the password belongs to the displayed proxy
                preferences.set_proxy(self.home, proxy)
            preferences.set_proxy_login(self.home, user, password)

        def on_saved(_: object) -> None:
            self._password.setText("")  # `clear` would leave the password in the undo history
            self._login_enter.show()
            self._login_enter.setFocus()
            self._login_form.hide()
            self.messages.show_message("The proxy's password is saved.")

        self.run_save(save_login, on_saved)

    def _choose_ca_file(self) -> None:
        file_filter = "Certificates (*.cer *.crt *.der *.p7b *.pem);;All files (*)"
        file, _ = QFileDialog.getOpenFileName(self, "Choose the firm's certificate file", "", file_filter)
        if file:
            self.run_save(lambda: preferences.set_ca_file(self.home, Path(file)))

    def _choose_claude_file(self) -> None:
        if file := prompt_claude_file(self):
            self.run_save(lambda: choose_claude_file(self.home, file))
