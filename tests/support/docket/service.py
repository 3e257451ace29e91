"""Docket, an invented service."""

from desktop.core.state.settings import Capabilities
from desktop.services.interface.backend import Backend
from desktop.services.interface.service import ConnectionTestResult, Credential, Service

from .client import DocketClient
from .tools import TOOLS


class DocketBackend(Backend):
    def open(self, home, connection, secret):
        return DocketClient(secret)

    async def probe(self, client):
        client.hearings()
        return Capabilities()

    def tools(self, connection):
        return TOOLS


class DocketService(Service):
    kind, label, prefix = "docket", "Docket", "docket_"
    connection_test_call = "list_hearings", {}
    token = Credential(page="/keys", page_button="Open Docket's keys", left_after_revoke="Delete the key in Docket.")

    def backend(self, connection):
        return DocketBackend()

    def tool_names(self):
        return [tool.name for tool in TOOLS]

    def trial(self, matters):
        return ConnectionTestResult("Claude can see your hearings.", "What is listed for Monday?")
