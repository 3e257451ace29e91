"""Reading the system proxy settings, which the browser uses."""

import sys

from desktop.core.network import proxy_rules
from desktop.core.network.proxy_rules import ProxyRules

if sys.platform == "win32":

    def read_system_rules() -> ProxyRules:
        """Unlike the user's registry keys, this API includes per-VPN and machine-wide settings."""
        import ctypes

        string_fields = ("script", "servers", "exceptions")

        class Config(ctypes.Structure):
            _fields_ = (("detect", ctypes.c_int), *((name, ctypes.c_void_p) for name in string_fields))

        config = Config()
        if not ctypes.WinDLL("winhttp").WinHttpGetIEProxyConfigForCurrentUser(ctypes.byref(config)):
            return ProxyRules()
        pointers = [getattr(config, name) for name in string_fields]
        values = [ctypes.wstring_at(pointer) if pointer else "" for pointer in pointers]
        for pointer in filter(None, pointers):
            ctypes.WinDLL("kernel32").GlobalFree(ctypes.c_void_p(pointer))
        return proxy_rules.parse_windows_settings(*values)

elif sys.platform == "darwin":

    def read_system_rules() -> ProxyRules:
        """The standard library's reader of these settings omits the PAC script."""
        import ctypes
        import plistlib
        from ctypes import c_long, c_void_p

        configuration = ctypes.CDLL("/System/Library/Frameworks/SystemConfiguration.framework/SystemConfiguration")
        core = ctypes.CDLL("/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation")
        configuration.SCDynamicStoreCopyProxies.restype = c_void_p
        core.CFPropertyListCreateData.restype = core.CFDataGetBytePtr.restype = c_void_p
        core.CFDataGetLength.restype = c_long
        if not (settings := c_void_p(configuration.SCDynamicStoreCopyProxies(None))):
            return ProxyRules()
        xml_format = c_long(100)
        data = c_void_p(core.CFPropertyListCreateData(None, settings, xml_format, c_long(0), None))
        core.CFRelease(settings)
        if not data:
            return ProxyRules()
        xml = ctypes.string_at(core.CFDataGetBytePtr(data), core.CFDataGetLength(data))
        core.CFRelease(data)
        return proxy_rules.parse_macos_settings(plistlib.loads(xml))

else:
    from contextlib import suppress
    from pathlib import Path

    from desktop.core.system.launch import get_external_environment

    GSETTINGS_TIMEOUT_SECONDS = 5

    def read_system_rules() -> ProxyRules:
        """Read GNOME's settings. A subprocess would slow every first call, so run it only if dconf has proxy keys."""
        import subprocess

        databases = [Path.home() / ".config/dconf/user", *Path("/etc/dconf/db").glob("*")]
        if any(map(_has_proxy_keys, databases)):
            with suppress(OSError, subprocess.TimeoutExpired):
                completed = subprocess.run(
                    ["gsettings", "list-recursively", "org.gnome.system.proxy"],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    env=get_external_environment(),
                    timeout=GSETTINGS_TIMEOUT_SECONDS,
                )
                return proxy_rules.parse_gnome_settings(completed.stdout.decode(errors="replace"))
        return ProxyRules()

    def _has_proxy_keys(database: Path) -> bool:
        try:
            return b"proxy/" in database.read_bytes()
        except OSError:
            return False
