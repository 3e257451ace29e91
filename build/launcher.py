"""The entry point of every frozen executable."""

import importlib
import sys

if sys.argv[1:] == ["--run-proxy-script"]:  # before the imports that it does not need
    from desktop.core.network import proxy_script

    proxy_script.main()
    raise SystemExit

from desktop.main import main


class LazyQtHookFinder:
    """Defers PyInstaller's Qt hook, which loads Qt, until `desktop.ui` is imported, so a server never runs it."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "desktop.ui":
            importlib.import_module("pyi_rth_pyside6")


if sys.platform == "darwin" and not sys.argv[1:]:  # opened from Finder
    from desktop.core.system.applications import offer_move

    if offer_move():
        raise SystemExit
sys.meta_path.insert(0, LazyQtHookFinder())
raise SystemExit(main())
