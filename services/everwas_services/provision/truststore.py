"""A Java trust store with the certificate authorities that Python trusts.

Each Java has its own store, so it knows nothing of the private authority of a company's proxy. `keytool`
imports one certificate per run, which takes a minute for a bundle; the JKS layout is short enough to write.
"""

import hashlib
import os
import ssl
import struct
from contextlib import suppress
from pathlib import Path

PASSWORD = "changeit"
_MAGIC, _VERSION, _TRUSTED_CERTIFICATE = 0xFEEDFEED, 2, 2


def write_truststore(path: Path) -> None:
    certificates = _authorities()
    body = struct.pack(">III", _MAGIC, _VERSION, len(certificates))
    for number, certificate in enumerate(certificates):
        body += struct.pack(">I", _TRUSTED_CERTIFICATE) + _string(f"ca-{number}") + struct.pack(">Q", 0)
        body += _string("X.509") + struct.pack(">I", len(certificate)) + certificate
    # The format fixes both the hash and the phrase.
    seal = hashlib.sha1(PASSWORD.encode("utf-16-be") + b"Mighty Aphrodite" + body, usedforsecurity=False)
    path.write_bytes(body + seal.digest())


def _authorities() -> list[bytes]:
    context = ssl.create_default_context()
    bundles = [os.environ.get(name) for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")]
    # A context reads its folder of certificates only on demand, so it would not list them.
    folder = ssl.get_default_verify_paths().capath
    for bundle in filter(None, [*bundles, *(Path(folder).glob("*.[0-9]") if folder else ())]):
        with suppress(OSError):
            context.load_verify_locations(str(bundle))
    return context.get_ca_certs(binary_form=True)


def _string(text: str) -> bytes:
    return struct.pack(">H", len(text)) + text.encode("ascii")
