"""The settings command."""

import getpass
import sys
from argparse import Namespace
from pathlib import Path

from desktop.cli.terminal import print_line, read_secret_input
from desktop.facade import preferences
from desktop.facade.activity import get_retention_days, set_retention_days
from desktop.facade.maintenance import set_start_at_login
from desktop.facade.preferences import read_settings
from desktop.facade.types import AppEnvironment


def run_settings_command(home: AppEnvironment, args: Namespace) -> None:
    if args.proxy is not None:
        preferences.set_proxy(home, args.proxy)
    if args.ca_file is not None:
        preferences.set_ca_file(home, Path(args.ca_file) if args.ca_file else None)
    if args.proxy_user:
        password = getpass.getpass("Proxy password: ") if sys.stdin.isatty() else read_secret_input("")
        print_line(
            f"The password is for {', '.join(preferences.set_proxy_login(home, args.proxy_user, password))} only."
        )
    elif args.proxy_user is not None:
        preferences.erase_proxy_login(home)
    if args.retention_days:
        set_retention_days(home, args.retention_days)
    if args.start_at_login:
        set_start_at_login(home, args.start_at_login == "on")
    policy, network = home.read_policy(), home.get_network()
    for label, value, policy_value in (
        ("Proxy", network.proxy or "the system's", policy.proxy),
        ("Proxy password", "in the keychain" if network.login_id else "none", None),
        ("Certificate file", network.ca_file or "none", policy.ca_file),
        ("Activity is kept for", f"{get_retention_days(home)} days", policy.retention_days),
        ("Start at login", "on" if read_settings(home).start_at_login else "off", None),
    ):
        print_line(f"{label}: {value}{f' (set by {policy.organization})' if policy_value else ''}")
