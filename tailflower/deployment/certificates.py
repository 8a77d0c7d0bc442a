"""A federation's certificate authority, its server's certificate, and its sites' keys."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from tailflower_core.errors import InputError
from tailflower_core.files import write_atomically

AUTHORITY_DAYS, SERVER_DAYS = 3650, 825


@dataclass(frozen=True)
class Credential:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def read(cls, certificate_file: Path, key_file: Path) -> Self:
        try:
            certificate = x509.load_pem_x509_certificate(certificate_file.read_bytes())
            key = load_pem_private_key(key_file.read_bytes(), None)
            if isinstance(key, ec.EllipticCurvePrivateKey):
                return cls(certificate, key)
        except (ValueError, TypeError, FileNotFoundError):
            pass
        raise InputError(
            f"{key_file} or {certificate_file.name} is missing or damaged. Restore both from a "
            "copy, or provision a new federation in another folder."
        )

    def write(self, certificate_file: Path, key_file: Path) -> None:
        key = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        write_atomically(key_file, key, private=True)
        write_atomically(certificate_file, self.certificate.public_bytes(Encoding.PEM))


def new_authority() -> Credential:
    key = _new_key()
    builder = _certificate("Tailflower federation", key, key, AUTHORITY_DAYS, is_authority=True)
    builder = builder.issuer_name(_name("Tailflower federation"))
    return Credential(builder.sign(key, hashes.SHA384()), key)


def new_server_credential(authority: Credential, hosts: Sequence[str]) -> Credential:
    key = _new_key()
    builder = (
        _certificate("Tailflower server", key, authority.key, SERVER_DAYS, is_authority=False)
        .issuer_name(authority.certificate.subject)
        .add_extension(x509.SubjectAlternativeName(map(_host_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    return Credential(builder.sign(authority.key, hashes.SHA384()), key)


def new_site_key() -> tuple[bytes, bytes]:
    """A private and a public key, in the OpenSSH formats that Flower's own commands read."""
    key = _new_key()
    return (
        key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()),
        key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n",
    )


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certificate(
    subject: str,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    days: int,
    *,
    is_authority: bool,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(_name(subject))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=days - 1))
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(signed_by, critical=False)
    )
