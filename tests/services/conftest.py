import pytest

from desktop.core.network import http


@pytest.fixture(autouse=True)
def disable_request_hedging(monkeypatch):
    """These tests count requests, so a slow computer must not trigger a hedged read."""
    monkeypatch.setattr(http, "HEDGE_DELAY_SECONDS", 600)
