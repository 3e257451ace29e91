"""An invented court list, kept in memory. A real client makes its requests with core.network.http."""

from desktop.core.errors import TokenRejectedError
from desktop.services.interface.tool import WriteResult

URL, TOKEN = "http://127.0.0.1:9", "docket-0123456789-abcdefghij"  # nothing is ever sent there


class DocketClient:
    def __init__(self, token):
        self._token = token
        self._hearings = {1: "Monday: Alder v. Birch"}

    def hearings(self):
        if self._token != TOKEN:
            raise TokenRejectedError("Docket does not accept the token.")
        return self._hearings

    async def add(self, matter_id, title):
        self.hearings()[matter_id] = title
        return WriteResult("saved", "Added.")

    async def aclose(self):
        pass
