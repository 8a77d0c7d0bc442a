"""The folders from which a server and its sites start, as `tailflower provision` writes them."""

import hashlib
import ipaddress
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import Field

from tailflower_core.config.section import Section
from tailflower_core.errors import InputError
from tailflower_core.files import write_json

KIT_VERSION = 1
CARD = "kit.json"
SITE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
"""Names become file names, and some file systems cannot tell upper case from lower."""


class Card(Section):
    """kit.json: whose kit this is, and where its server is."""

    version: int = KIT_VERSION
    site: str | None = None
    hosts: Annotated[tuple[str, ...], Field(min_length=1)]
    port: Annotated[int, Field(ge=1, le=65535)]

    @property
    def address(self) -> str:
        host = self.hosts[0]
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    @property
    def is_local(self) -> bool:
        """Whether no other machine could use any of the server's names."""
        return all(_is_loopback(host) for host in self.hosts)

    def write(self, folder: Path) -> None:
        write_json(folder / CARD, self.model_dump(exclude_none=True))


@dataclass(frozen=True)
class Kit:
    folder: Path
    card: Card
    role: ClassVar[str]

    @classmethod
    def open(cls, folder: Path) -> Self:
        path = folder / CARD
        if not path.is_file():
            raise InputError(
                f"{folder} is not a kit: it has no kit.json. `tailflower provision DIR` writes the "
                "server's kit to DIR/server, and each site's to DIR/sites/NAME."
            )
        try:
            values = dict(json.loads(path.read_bytes()))
            newer = values.get("version", KIT_VERSION) > KIT_VERSION
        except (ValueError, TypeError):
            raise _damaged(path) from None
        if newer:
            raise InputError(f"{path} was written by a newer release. Upgrade Tailflower.")
        card = Card.parse(values, source=str(path))
        role = "client" if card.site else "server"
        if role != cls.role:
            raise InputError(f"{folder} is a {role}'s kit. Start it with `tailflower {role}`.")
        return cls(folder.resolve(), card)

    @property
    def authority_file(self) -> Path:
        return self.folder / "ca.crt"

    def authority(self) -> bytes:
        try:
            certificate = x509.load_pem_x509_certificate(self.authority_file.read_bytes())
        except (ValueError, FileNotFoundError):
            raise _damaged(self.authority_file) from None
        return certificate.public_bytes(serialization.Encoding.PEM)


class ServerKit(Kit):
    role = "server"

    @property
    def certificate_file(self) -> Path:
        return self.folder / "server.crt"

    @property
    def key_file(self) -> Path:
        return self.folder / "server.key"

    @property
    def config_file(self) -> Path:
        """The run's config, for a server that is given no other."""
        return self.folder / "config.yaml"

    def public_key_file(self, site: str) -> Path:
        """A site is admitted for as long as this file exists."""
        return self.folder / "sites" / f"{site}.pub"

    def site_names(self) -> list[str]:
        stems = (path.stem for path in (self.folder / "sites").glob("*.pub"))
        return sorted(filter(SITE_NAME.fullmatch, stems))

    def public_key(self, site: str) -> bytes:
        """The site's key in PEM, byte for byte as a SuperNode presents it."""
        path = self.public_key_file(site)
        try:
            key = serialization.load_ssh_public_key(path.read_bytes())
        except (ValueError, UnsupportedAlgorithm, FileNotFoundError):
            raise _damaged(path) from None
        return key.public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )


class SiteKit(Kit):
    role = "client"

    @property
    def name(self) -> str:
        return str(self.card.site)

    @property
    def key_file(self) -> Path:
        return self.folder / "site.key"

    @property
    def settings_file(self) -> Path:
        return self.folder / "site.yaml"

    def private_key(self) -> ec.EllipticCurvePrivateKey:
        require_private(self.key_file)
        try:
            key = serialization.load_ssh_private_key(self.key_file.read_bytes(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise _damaged(self.key_file) from None
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise _damaged(self.key_file)
        return key


def node_id(site: str) -> int:
    """The id under which Flower knows a site: the same at every start, and never the server's."""
    digest = hashlib.blake2b(site.encode(), digest_size=7).digest()
    return int.from_bytes(digest, "big") + 2


def require_private(key_file: Path) -> None:
    """Copying a kit often loosens its modes, and a key that others can read proves nothing."""
    if not key_file.is_file():
        raise _damaged(key_file)
    if key_file.stat().st_mode & 0o077:
        raise InputError(f"{key_file} is open to other users. Run: chmod 600 {key_file}")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Copy the kit again from where it was made.")
