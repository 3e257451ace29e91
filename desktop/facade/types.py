"""Types, constants and lookups that the facade re-exports. Every command imports this, so its imports must be fast."""

# ruff: noqa: F401
from desktop.core.access.declaration import Option
from desktop.core.access.handles import format_document_handle, parse_thread_handle
from desktop.core.access.policy import Policy
from desktop.core.access.rules import MONEY_SECTIONS, RULE_OPTIONS, RULES, SECTIONS, WRITE_MODES, Rules, WriteMode
from desktop.core.access.tools import SELF_TEST_CLIENT_NAME, ToolInfo
from desktop.core.claude.snippets import INSTRUCTIONS_BY_HOST
from desktop.core.errors import (
    CasekeyError,
    InvalidInputError,
    ServiceConnectionError,
    TokenRejectedError,
    build_internal_error,
)
from desktop.core.state.activity import Row
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Connection, EndpointKey
from desktop.services.interface.service import Companion, ConnectionTestResult
from desktop.services.registry import SERVICES, get_credential, get_service, get_tools
