"""Override the firm's current date."""

from desktop.services.kosmos.api.source import ApiGateway
from desktop.services.kosmos.oauth.source import McpGateway
from desktop.services.kosmos.source import FirmDate


def set_firm_date(monkeypatch, date):
    async def get_today(_):
        return FirmDate(date, "set by a test")

    for source_type in (ApiGateway, McpGateway):
        monkeypatch.setattr(source_type, "get_today", get_today)
