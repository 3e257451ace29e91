"""Trusted certificates are loaded once and reloaded when they change."""

import ssl
import sys
from contextlib import aclosing

import pytest
import trustme

from desktop.core.errors import UntrustedCertificateError
from desktop.core.network.http import HttpClient
from desktop.core.network.messages import Request
from desktop.core.network.route import Network
from desktop.sample.practice import Practice

pytestmark = pytest.mark.anyio
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other systems check certificates themselves")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def url(tmp_path, authority):
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with Practice(certificate=tmp_path / "server.pem") as practice:
        yield practice.obscura.url


async def assert_read_succeeds(url, ca_file=""):
    async with aclosing(HttpClient("Sample", url, Network(ca_file=str(ca_file)))) as client:
        assert (await client.read(Request("GET", url))).status == 200


@linux_only
async def test_system_certificates_are_parsed_once(url, authority, tmp_path, monkeypatch):
    authority.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    loads, load = [], ssl.SSLContext.set_default_verify_paths
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda context: loads.append(load(context)))
    for _ in range(3):
        await assert_read_succeeds(url)
    assert len(loads) == 1


@linux_only
async def test_certificate_installed_after_failure_is_trusted_without_restart(url, authority, tmp_path, monkeypatch):
    trustme.CA().cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    async with aclosing(HttpClient("Sample", url, Network())) as client:
        with pytest.raises(UntrustedCertificateError):
            await client.read(Request("GET", url))
        authority.cert_pem.write_to_path(tmp_path / "system.pem")
        assert (await client.read(Request("GET", url))).status == 200


async def test_replaced_ca_file_is_no_longer_trusted(url, authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "firm.pem")
    await assert_read_succeeds(url, tmp_path / "firm.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "firm.pem")
    with pytest.raises(UntrustedCertificateError):
        await assert_read_succeeds(url, tmp_path / "firm.pem")
