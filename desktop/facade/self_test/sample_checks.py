"""The checks that connect to the sample, which the caller provides.

The firm's policy applies here too; otherwise a directory that imitates the self-test's would bypass it.
"""

import threading
from collections.abc import Callable
from contextlib import aclosing, closing
from pathlib import Path

from desktop.core.errors import AccessDeniedError, CasekeyError, UntrustedCertificateError
from desktop.core.network.address import DIRECT
from desktop.core.network.http import HttpClient
from desktop.core.network.messages import Request
from desktop.core.network.route import Network
from desktop.core.state.environment import AppEnvironment
from desktop.core.system.threads import run_in_background
from desktop.facade import connect as setup
from desktop.facade.profile import DEMO_CLIENT
from desktop.facade.review import start_review_listener
from desktop.facade.running_server import RunningServer
from desktop.facade.self_test.outcome import SEND_REPORT_HINT, CheckSkippedError
from desktop.facade.service_queries import run_with_timeout
from desktop.services.registry import get_service

REVIEW_TIMEOUT_SECONDS = 30

_POLICY_REASONS = ("policy", "wall", "tool off", "section off", "changes off")  # only a policy can cause these here


def check_https(url: str, authority: Path) -> str:
    """Test TLS verification on the sample's page `url`, whose certificate was issued by the CA in `authority`."""

    async def fetch_status(ca_file: str) -> int:
        async with aclosing(HttpClient("the sample", url, Network(DIRECT, ca_file))) as client:
            return (await client.read(Request("GET", url))).status

    try:
        status = run_with_timeout("The sample", fetch_status(str(authority)))
    except CasekeyError as error:  # its hint applies only to a firm's server
        raise CasekeyError(
            "A secure connection to the sample failed.", SEND_REPORT_HINT, _format_cause(error)
        ) from None
    if status != 200:
        raise CasekeyError("Something else answered in the sample's place.", SEND_REPORT_HINT, f"HTTP {status}")
    try:
        run_with_timeout("The sample", fetch_status(""))
    except UntrustedCertificateError:
        return "The sample answered once its authority was named, and was refused while it was unknown."
    except CasekeyError as error:
        raise CasekeyError(
            "An unknown authority was not reported as one.", SEND_REPORT_HINT, _format_cause(error)
        ) from None
    raise CasekeyError(
        "A certificate from an unknown authority was accepted.", f"Do not use Casekey. {SEND_REPORT_HINT}"
    )


def _format_cause(error: CasekeyError) -> str:
    return f"{error.title} {error.details}".strip()


def connect_sample(home: AppEnvironment, kind: str, url: str, token: str) -> str:
    try:
        credential = setup.validate_token(home, kind, url, token)
    except AccessDeniedError as denial:
        raise _create_policy_error(denial.title) from None
    connection_preview = setup.preview_connection(home, credential)
    setup.create_connection(home, credential, connection_preview, writes="ask")
    return connection_preview.name


def check_server(home: AppEnvironment, name: str) -> str:
    tool, arguments = get_service(home.settings.read().connection(name)).connection_test_call
    with RunningServer(home, name, DEMO_CLIENT) as server:
        _call_tool(home, server, tool, dict(arguments))
    return f"It started as Claude starts it, listed {len(server.tools)} tools and answered a call."


def check_approval(
    home: AppEnvironment, name: str, tool: str, arguments: dict[str, object], count_saved: Callable[[], int]
) -> str:
    """Test the approval of a write. `count_saved` returns the number of records that the call created in the sample."""
    has_update = threading.Event()
    review_list, listener = start_review_listener(home, lambda: has_update.set() if review_list.rows() else None)
    with closing(listener), RunningServer(home, name, DEMO_CLIENT) as server:
        call_future = run_in_background(lambda: _call_tool(home, server, tool, arguments))
        call_future.add_done_callback(lambda _: has_update.set())
        has_update.wait(REVIEW_TIMEOUT_SECONDS)
        if not (rows := review_list.rows()):
            response_text = call_future.result() if call_future.done() else ""
            raise CasekeyError("The change did not reach the review list.", SEND_REPORT_HINT, response_text)
        if count_saved():
            raise CasekeyError(
                "The change was saved before it was approved.", f"Do not use Casekey. {SEND_REPORT_HINT}"
            )
        review_list.save([row.id for row in rows])
        response_text = call_future.result()
    if count_saved() != 1:
        raise CasekeyError(f"The approved change was saved {count_saved()} times.", SEND_REPORT_HINT, response_text)
    return "A change waited for review, was approved, and was saved once."


def _call_tool(home: AppEnvironment, server: RunningServer, tool: str, arguments: dict[str, object]) -> str:
    text, is_error = server.call(tool, arguments)
    if not is_error:
        return text
    if home.read_policy().source and any(row.detail in _POLICY_REASONS for row in home.activity.iter_rows()):
        raise _create_policy_error(text)
    raise CasekeyError(f"The server started, but {tool} failed.", SEND_REPORT_HINT, text)


def _create_policy_error(reason: str) -> CheckSkippedError:
    title = "Your firm's policy forbids what this check does, and it holds for the sample too."
    return CheckSkippedError(
        title, "“casekey policy show” gives the policy. Try a computer where it allows this.", reason
    )
