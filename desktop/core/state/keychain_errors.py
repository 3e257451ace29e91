"""Maps OS keychain error codes to messages. The original error text is omitted, because it can contain the token."""

from desktop.core.errors import KeychainError

_ALWAYS_ALLOW_HINT = "When macOS asks about Casekey, enter your Mac's password and choose Always Allow."
_NOT_ALLOWED = "macOS did not let Casekey use the keychain.", f"Try again. {_ALWAYS_ALLOW_HINT}"
_NO_LOGIN_KEYCHAIN = (
    "macOS finds no login keychain for this account.",
    "Sign out of the Mac and in again. If that does not help, tell IT.",
)

_MACOS_MESSAGES = {
    -128: _NOT_ALLOWED,  # errSecUserCanceled: Deny and Cancel alike
    -25293: (  # errSecAuthFailed
        _NOT_ALLOWED[0],
        f"Try again. {_ALWAYS_ALLOW_HINT} If it does not ask, or refuses your password, tell IT.",
    ),
    -25308: (  # errSecInteractionNotAllowed
        "The keychain needs your permission, and macOS cannot ask for it here.",
        f"Unlock the Mac and try again from its own screen. {_ALWAYS_ALLOW_HINT}",
    ),
    -25244: (  # errSecInvalidOwnerEdit: https://github.com/jaraco/keyring/issues/605
        "macOS does not let this copy of Casekey erase what another copy put in the keychain.",
        "Open Keychain Access, delete the items whose names begin with Casekey, then connect again.",
    ),
    -25294: _NO_LOGIN_KEYCHAIN,  # errSecNoSuchKeychain
    -25307: _NO_LOGIN_KEYCHAIN,  # errSecNoDefaultKeychain
    -67030: ("macOS does not accept the signature of this copy of Casekey.", "Install Casekey again."),
}
_WINDOWS_MESSAGES = {
    8: (  # ERROR_NOT_ENOUGH_MEMORY: https://github.com/microsoft/vscode/issues/130893
        "Windows Credential Manager is full.",
        "Open Credential Manager and remove Windows credentials that you no longer need, or ask IT to.",
    ),
    1312: (  # ERROR_NO_SUCH_LOGON_SESSION, for either cause: https://github.com/desktop/desktop/issues/15600
        "Windows does not let Casekey use Credential Manager in this session.",
        "Open Casekey from your own desktop, not as an administrator. If that does not help, ask IT whether the "
        "policy “Do not allow storage of passwords and credentials for network authentication” is on.",
    ),
}


def translate_keychain_error(error: Exception, platform: str) -> KeychainError:
    """A TimeoutError as `error` means that the keychain did not respond."""
    code, known_message = None, None
    title = "This computer's keychain is locked or not answering."
    hint = "Unlock it (signing out of the computer and in again does that), then try again."
    if platform == "darwin":
        status = next(iter(getattr(error.__cause__, "args", ())), None)  # keyring chains the macOS error
        code = status if isinstance(status, int) else None
        known_message = _MACOS_MESSAGES.get(code or 0)
        if isinstance(error, TimeoutError):
            title, hint = (
                "macOS may be waiting for your answer about the keychain.",
                f"{_ALWAYS_ALLOW_HINT} Then try again.",
            )
    elif platform == "win32":  # Credential Manager has no locked state
        code = getattr(error, "winerror", None)
        known_message = _WINDOWS_MESSAGES.get(code or 0)
        title = "Windows Credential Manager is not working."
        hint = "Restart the computer and try again. If that does not help, tell IT."
    title, hint = known_message or (title, hint)
    return KeychainError(title, hint, f"{type(error).__name__} {code or ''}".strip())
