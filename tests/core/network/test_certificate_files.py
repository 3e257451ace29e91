import base64
import datetime
import ssl
import subprocess
import sys

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

from desktop.core.errors import UntrustedCertificateError
from desktop.core.network.connection import probe_route
from desktop.core.network.diagnosis import diagnose_connection_error
from desktop.core.network.route import Network, Route
from desktop.core.network.tls import MAX_CA_FILE_BYTES, create_tls_context
from tests.support.fake_network import FakeNetwork
from tests.support.squid import HOST, require_program

EXPIRED_VALIDITY = {"not_before": datetime.datetime(2020, 1, 1), "not_after": datetime.datetime(2021, 1, 1)}


@pytest.fixture
def fake_network(tmp_path, monkeypatch):
    with FakeNetwork(tmp_path, monkeypatch) as network:
        network.known_names.add(HOST)
        yield network


def diagnose_connection(url, ca_file, error=None):
    error = error or probe_route(url, Route(), create_tls_context(str(ca_file)))
    return error and diagnose_connection_error(error, "Kosmos", url, Route(), Network(ca_file=str(ca_file)))


def convert_to_der(pem):
    return ssl.PEM_cert_to_DER_cert(pem.decode())


def convert_to_p7b(pem, directory):
    """Put a longer certificate first, since Windows does not sort them as strict DER requires."""
    (chain_file := directory / "both.pem").write_bytes(trustme.CA(organization_name="x" * 60).cert_pem.bytes() + pem)
    return subprocess.check_output(
        [require_program("openssl"), "crl2pkcs7", "-nocrl", "-certfile", chain_file, "-outform", "DER"]
    )


def encode_pem(label, raw_bytes):
    return b"-----BEGIN %s-----\r\n%s-----END %s-----\r\n" % (label, base64.encodebytes(raw_bytes), label)


FILE_FORMATS = {
    "PEM": lambda pem, _: pem,
    "DER .cer": lambda pem, _: convert_to_der(pem),
    "Base64 .cer": lambda pem, _: pem.replace(b"\n", b"\r\n"),
    "bare Base64": lambda pem, _: base64.encodebytes(convert_to_der(pem)),
    "UTF-16": lambda pem, _: pem.decode().replace("\n", "\r\n").encode("utf-16"),
    "UTF-8 with a mark": lambda pem, _: pem.decode().encode("utf-8-sig"),
    "bundle with comments": lambda pem, _: "# Főtanúsítvány\n".encode() + trustme.CA().cert_pem.bytes() + pem,
    ".p7b": convert_to_p7b,
    "Base64 .p7b": lambda pem, directory: encode_pem(b"PKCS7", convert_to_p7b(pem, directory)),
    ".p7b from Certificate Services": lambda pem, directory: encode_pem(b"CERTIFICATE", convert_to_p7b(pem, directory)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("file_format", FILE_FORMATS)
def test_every_ca_file_format_is_trusted(fake_network, tmp_path, file_format):
    (file := tmp_path / "Firm root.cer").write_bytes(
        FILE_FORMATS[file_format](fake_network.ca_file.read_bytes(), tmp_path)
    )
    assert diagnose_connection(fake_network.service(), file) is None


def test_intermediate_ca_is_trusted_only_for_its_own_certificates(fake_network):
    issuer = fake_network.authority.create_child_ca()
    issuer.cert_pem.write_to_path(fake_network.ca_file)
    error = diagnose_connection(fake_network.service(issuer.issue_cert(HOST)), fake_network.ca_file)
    # Windows accepts only a root as trust anchor, as truststore does not set CERT_CHAIN_EXCLUSIVE_ENABLE_CA_FLAG.
    assert "does not accept that file as an authority" in error.title if sys.platform == "win32" else error is None
    assert (
        "neither this computer nor the firm's file"
        in diagnose_connection(fake_network.service(), fake_network.ca_file).title
    )


def test_unusable_ca_files_are_rejected_with_reason(fake_network, tmp_path):
    pem, key = fake_network.ca_file.read_bytes(), fake_network.authority.private_key_pem.bytes()
    private, public = serialization.load_pem_private_key(key, None), x509.load_pem_x509_certificate(pem)
    pfx = pkcs12.serialize_key_and_certificates(
        b"a", private, public, None, serialization.BestAvailableEncryption(b"a")
    )
    corrupt_contents = (
        b"",
        key,
        convert_to_der(pem)[:-9],
        pem[:200],
        convert_to_p7b(pem, tmp_path)[:-9],
        "Grüße".encode(),
        bytes(range(256)),
    )
    cases = {pfx: "private key", b" " * (MAX_CA_FILE_BYTES + 1): "larger than"} | dict.fromkeys(
        corrupt_contents, "no certificate"
    )
    for raw_bytes, reason in cases.items():
        fake_network.ca_file.write_bytes(raw_bytes)
        with pytest.raises(UntrustedCertificateError, match=reason):
            create_tls_context(str(fake_network.ca_file))
    with pytest.raises(UntrustedCertificateError, match="cannot be read"):
        create_tls_context(str(tmp_path / "gone.cer"))


def test_certificate_error_names_its_cause(fake_network):
    issue = fake_network.authority.issue_cert
    assert (
        "has expired"
        in diagnose_connection(fake_network.service(issue(HOST, **EXPIRED_VALIDITY)), fake_network.ca_file).title
    )
    assert (
        f"another name than {HOST}"
        in diagnose_connection(fake_network.service(issue("other.test")), fake_network.ca_file).title
    )
    assert "add it under Settings" in diagnose_connection(fake_network.service(), "").advice


def create_self_signed_certificate(file):
    """Create a self-signed, non-CA server certificate, as IIS does."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={HOST}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.BasicConstraints(False, None), True)
    builder = builder.add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), False)  # macOS requires it
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), False)
    file.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    key_format = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return trustme.LeafCert(key.private_bytes(*key_format), file.read_bytes(), [])


def test_self_signed_certificate_is_trusted_or_reported_per_platform(fake_network):
    error = diagnose_connection(
        fake_network.service(create_self_signed_certificate(fake_network.ca_file)), fake_network.ca_file
    )
    assert error is None if sys.platform == "linux" else "does not accept that file as an authority" in error.title


@pytest.mark.parametrize("code", [0x800B0109, -67843], ids=["Windows", "macOS"])
def test_platform_unknown_ca_error_is_rechecked_against_ca_file(fake_network, code):
    verification_error = ssl.SSLCertVerificationError("not trusted")
    verification_error.verify_code = code
    assert diagnose_connection(fake_network.service(), "", verification_error).details == "not trusted"
    assert (
        "has expired"
        in diagnose_connection(
            fake_network.service(fake_network.authority.issue_cert(HOST, **EXPIRED_VALIDITY)),
            fake_network.ca_file,
            verification_error,
        ).title
    )
    unrelated_url, self_signed_url = (
        fake_network.service(),
        fake_network.service(create_self_signed_certificate(fake_network.ca_file)),
    )
    assert (
        "does not accept that file as an authority"
        in diagnose_connection(self_signed_url, fake_network.ca_file, verification_error).title
    )
    assert (
        "neither this computer nor the firm's file"
        in diagnose_connection(unrelated_url, fake_network.ca_file, verification_error).title
    )
