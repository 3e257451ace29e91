import pytest
import trustme

from desktop.core.network import http
from desktop.core.network.route import Network


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def disable_backoff(monkeypatch):
    monkeypatch.setattr(http, "BACKOFF_DELAYS_SECONDS", (0,) * len(http.BACKOFF_DELAYS_SECONDS))


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def certificate(authority, tmp_path):
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    return tmp_path / "server.pem"


@pytest.fixture
def trusting_network(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return Network(ca_file=str(tmp_path / "ca.pem"))
