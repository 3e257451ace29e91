"""The checks that need no network: the pause switch, the policy, the rules, and the records that arguments name."""

from collections.abc import Iterator
from contextlib import contextmanager

from desktop.core.access.rules import Rules
from desktop.core.access.tools import SELF_TEST_CLIENT_NAME
from desktop.core.errors import NOT_SAVED, AccessDeniedError, CasekeyError, DenialReason, InvalidInputError
from desktop.core.state.settings import Connection
from desktop.dispatch.invocation import ToolInvocation
from desktop.dispatch.sessions import SessionManager
from desktop.services.interface.call import Caller, RecordRestrictedError, ToolContext
from desktop.services.interface.tool import Arguments, Tool
from desktop.services.registry import get_service


class Authorizer:
    """Decides whether a connection and a client may be used now. A transport with its own credentials subclasses it."""

    def __init__(self, sessions: SessionManager) -> None:
        self.sessions = sessions

    def require_access(self) -> tuple[Connection, Rules]:
        """Return the connection and the rules in force. State that cannot be read raises AccessDeniedError."""
        home = self.sessions.home
        try:
            with deny_on_error("settings unreadable"):
                connection = self.sessions.get_connection()
            with deny_on_error("policy"):
                home.require_allowed(connection.url)
            with deny_on_error("settings unreadable"):
                if self.sessions.is_paused():
                    hint = "The user can choose Resume from Casekey's tray icon."
                    raise AccessDeniedError("Access is paused in Casekey.", hint, reason="pause")
        except AccessDeniedError:
            self.sessions.close_session()
            raise
        return connection, connection.get_effective_rules(home.read_policy().limits)

    def is_current(self, call: ToolContext[object]) -> bool:
        """Whether the credential and the rules are still those with which `call` began."""
        connection, rules = self.require_access()
        return connection.has_same_token(call.connection) and rules == call.rules

    def get_client_id(self, caller: Caller) -> str:
        return f"host {caller.name}"

    def authorize_client(self, invocation: ToolInvocation, connection: Connection) -> bool:
        """Apply the policy's `allowed_clients`. Return whether the host may read results, or raise AccessDeniedError.

        Any host can claim the name of Casekey's connection test, so that name allows only the test's one call, and
        not its result.
        """
        home, host = self.sessions.home, invocation.caller.host
        policy = home.read_policy()
        is_sample = bool(home.name_prefix) and connection.name.startswith(home.name_prefix)  # Casekey is its host
        if policy.allows_client(host) or is_sample:
            return True
        tool_name, arguments = get_service(connection).connection_test_call
        if (host, invocation.name, invocation.arguments) == (
            SELF_TEST_CLIENT_NAME,
            connection.prefix + tool_name,
            arguments,
        ):
            return False
        title = f"This assistant is not one that {policy.organization} allows."
        raise AccessDeniedError(title, f"Use one that is, or ask them to allow the name “{host}”.", reason="policy")


@contextmanager
def deny_on_error(reason: DenialReason) -> Iterator[None]:
    """Convert any CasekeyError to AccessDeniedError with `reason`, unless it is a denial with a specific reason."""
    try:
        yield
    except CasekeyError as error:
        if isinstance(error, AccessDeniedError) and error.reason != "withheld":
            raise
        raise AccessDeniedError(error.title, error.advice, reason=reason) from None


def require_same_credential(connection: Connection, initial_connection: Connection) -> None:
    """A credential that replaced the one of `initial_connection` may be another person's."""
    if not (connection.has_same_token(initial_connection) or initial_connection.lacks_token):
        cause, hint = "the token was replaced meanwhile.", "Try again if it is still wanted."
        raise AccessDeniedError(cause, hint, reason="token replaced", prefix=NOT_SAVED)


def require_writes_enabled(rules: Rules) -> None:
    if rules.writes == "off":
        raise AccessDeniedError("changes are switched off in Casekey.", reason="changes off", prefix=NOT_SAVED)


def authorize_call(invocation: ToolInvocation, tool: Tool, batch_tool: Tool | None) -> Arguments:
    """Return the parsed arguments. The records that they name are recorded first, so that a denial logs them."""
    rules = invocation.rules
    try:
        arguments = tool.parse(invocation.arguments)
    except InvalidInputError:
        _require_enabled(tool, rules, invocation.caller)  # otherwise Claude would correct a call that cannot succeed
        raise
    record_named_ids(invocation, tool, arguments)
    for required_tool in filter(None, (batch_tool, tool)):
        _require_enabled(required_tool, rules, invocation.caller)
    with deny_on_error("section off"):
        for section in tool.named("section", arguments):
            rules.require_section(section)
    if not all(map(rules.allows_matter, tool.named("matter", arguments))):
        raise RecordRestrictedError  # tools apply the same rules to responses
    return arguments


def record_named_ids(invocation: ToolInvocation, tool: Tool, arguments: Arguments) -> None:
    """Only integer ids are recorded, since a key that the service has not confirmed could be any caller text."""
    invocation.matter_ids.update(tool.named("matter", arguments))
    for kind in set(tool.records.values()) - {"matter", "section"}:
        record_ids = tool.named(kind, arguments)
        invocation.record_ids.update(f"{kind}:{record_id}" for record_id in record_ids if isinstance(record_id, int))


def _require_enabled(tool: Tool, rules: Rules, caller: Caller) -> None:
    if not tool.known and not tool.is_enabled(rules):
        raise AccessDeniedError(
            f"{tool.name} is new, and stays off until the user allows it in Casekey.", reason="tool off"
        )
    if not tool.is_enabled(rules):
        disabled_name = next(name for name in (tool.name, *tool.repeats) if name in rules.tools_off)
        relation = "makes the same change" if tool.writes else "gives the same text"
        consequence = "" if disabled_name == tool.name else f", and so is {tool.name}, which {relation}"
        raise AccessDeniedError(f"{disabled_name} is switched off in Casekey{consequence}.", reason="tool off")
    if tool.writes:
        if caller.read_only:
            raise AccessDeniedError("this key may only read.", reason="read-only key", prefix=NOT_SAVED)
        require_writes_enabled(rules)
    with deny_on_error("section off"):
        for section in tool.sections:
            rules.require_section(section)
