"""TLS contexts and their trusted certificates."""

import base64
import json
import re
import sys
import warnings
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from desktop.core.errors import UntrustedCertificateError

if TYPE_CHECKING:
    import ssl

MAX_CA_FILE_BYTES = 5_000_000

_PEM_BLOCK = re.compile(r"-----BEGIN (?:X509 )?(?:CERTIFICATE|PKCS7|PKCS #7 SIGNED DATA)-----([^-]*)-----END")
# Signatures of the binary formats: an ASN.1 SEQUENCE header, then the bytes that identify the format.
_SEQUENCE = rb"\x30(?:\x80|\x81.|\x82..|\x83...)"
_DER = re.compile(_SEQUENCE, re.DOTALL)
_P7B = re.compile(_SEQUENCE + re.escape(bytes.fromhex("06092a864886f70d010702")), re.DOTALL)
_PFX = re.compile(_SEQUENCE + rb"\x02\x01\x03", re.DOTALL)
_CA_FILE_HINT = (
    "Ask IT for the firm's certificate as a .cer, .pem or .p7b file, and choose it under Settings in Casekey."
)


def create_tls_context(ca_file: str) -> ssl.SSLContext:
    """Return a context that trusts the system store and, if set, `ca_file`."""
    import ssl

    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file:
        load_ca_file(context, ca_file)
    return context


def get_shared_tls_context(url: str, ca_file: str) -> ssl.SSLContext:
    """Return a cached context, rebuilt when `ca_file` changes. May block. Callers must not mutate it."""
    import ssl

    if not url.startswith("https:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # httpx requires a context even for plain http
    return _load_cached_context(ca_file, (ca_file and _read_ca_file(ca_file), ssl.get_default_verify_paths()))


def invalidate_tls_context() -> None:
    _load_cached_context.cache_clear()


@lru_cache(maxsize=1)
def _load_cached_context(ca_file: str, _cache_key: object) -> ssl.SSLContext:
    import ssl

    context = create_tls_context(ca_file)
    if sys.platform == "linux":
        # On Linux truststore only locates the system certificates for OpenSSL, but reparses them for every connection.
        context = context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="unused").context
    return context


def load_ca_file(context: ssl.SSLContext, ca_file: str) -> None:
    import ssl

    raw_bytes = _read_ca_file(ca_file)
    if len(raw_bytes) > MAX_CA_FILE_BYTES:
        raise _build_ca_file_error(
            f"is larger than {MAX_CA_FILE_BYTES // 1_000_000} MB, so it is some other kind of file.", ca_file
        )
    if _PFX.match(raw_bytes):
        raise _build_ca_file_error(
            "is a .pfx or .p12 file, which is made to carry a private key and should stay with IT.", ca_file
        )
    try:
        context.load_verify_locations(cadata=b"".join(map(_extract_certificates, _split_der_blocks(raw_bytes))))
    except ValueError, ssl.SSLError:
        raise _build_ca_file_error("cannot be read: it holds no certificate, or is damaged.", ca_file) from None
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # IT often distributes the intermediate CA, not the root


def _read_ca_file(ca_file: str) -> bytes:
    try:
        with Path(ca_file).open("rb") as file:
            return file.read(MAX_CA_FILE_BYTES + 1)
    except OSError as error:
        raise _build_ca_file_error("cannot be read.", f"{ca_file}: {error.strerror}") from None


def _split_der_blocks(raw_bytes: bytes) -> list[bytes]:
    if _DER.match(raw_bytes):
        return [raw_bytes]
    text = raw_bytes.decode(json.detect_encoding(raw_bytes), errors="replace")
    return [base64.b64decode(block) for block in _PEM_BLOCK.findall(text) or [text]]


def _extract_certificates(block: bytes) -> bytes:
    """Detect PKCS#7 by content, since Windows also labels a Base64 .p7b as CERTIFICATE."""
    if not _P7B.match(block):
        return block
    from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

    # A chain is in issuing order, not sorted as strict DER requires. cryptography parses it, but warns.
    warnings.filterwarnings("ignore", "PKCS#7 certificates could not be parsed as DER")
    return b"".join(certificate.public_bytes(Encoding.DER) for certificate in pkcs7.load_der_pkcs7_certificates(block))


def _build_ca_file_error(reason: str, details: str) -> UntrustedCertificateError:
    return UntrustedCertificateError(f"The firm's certificate file {reason}", _CA_FILE_HINT, details)
