"""A private directory on Windows, whose DACL names the current user.

`mkdir(mode=0o700)` grants access only to the owner. In an elevated process that is the Administrators group, and the
user is then locked out: https://github.com/python/cpython/issues/157876
"""

import ctypes
import sys
from contextlib import ExitStack
from ctypes import byref, c_int, c_ulong, c_void_p, c_wchar_p
from pathlib import Path

assert sys.platform == "win32"

_CURRENT_PROCESS_TOKEN, _TOKEN_USER = c_void_p(-4), 1
_kernel, _security = (ctypes.WinDLL(name, use_last_error=True) for name in ("kernel32", "advapi32"))


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("size", c_ulong), ("descriptor", c_void_p), ("is_inherited", c_int))


def create_private_directory(path: Path) -> None:
    """Create `path` if absent, with access for the user, SYSTEM and Administrators, like the profile directory."""
    with ExitStack() as cleanup:
        user, sid, descriptor = (c_void_p * 32)(), c_wchar_p(), c_void_p()
        _check_success(
            _security.GetTokenInformation(
                _CURRENT_PROCESS_TOKEN, _TOKEN_USER, user, ctypes.sizeof(user), byref(c_ulong())
            )
        )
        _check_success(_security.ConvertSidToStringSidW(c_void_p(user[0]), byref(sid)))
        cleanup.callback(_kernel.LocalFree, sid)
        sddl = "D:P" + "".join(f"(A;OICI;FA;;;{account})" for account in (sid.value, "SY", "BA"))
        _check_success(_security.ConvertStringSecurityDescriptorToSecurityDescriptorW(sddl, 1, byref(descriptor), None))
        cleanup.callback(_kernel.LocalFree, descriptor)
        attributes = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)
        _check_success(_kernel.CreateDirectoryW(str(path), byref(attributes)) or path.is_dir(), path)


def _check_success(result: int, path: Path | None = None) -> None:
    if not result:
        error = ctypes.WinError(ctypes.get_last_error())
        error.filename = path and str(path)
        raise error
