"""Makes a federation's kits, and later adds a site, revokes one, or changes the server's names.

DIR/authority     signs the server's certificate; needed nowhere else
DIR/server        the server's kit, with each admitted site's public key
DIR/sites/NAME    one site's kit
"""

import ipaddress
import re
import socket
from collections.abc import Sequence
from pathlib import Path

from client.deployment.settings import TEMPLATE
from tailflower.deployment.certificates import (
    Credential,
    new_authority,
    new_server_credential,
    new_site_key,
)
from tailflower_core.deployment.kits import CARD, SITE_NAME, Card, ServerKit, SiteKit
from tailflower_core.errors import InputError, suggest
from tailflower_core.files import write_atomically

DEFAULT_PORT = 9092
MOST_SITES = 10_000
_HOST_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?\.)*[a-z][a-z0-9_-]*")


def provision(
    folder: Path,
    *,
    hosts: Sequence[str] = (),
    port: int | None = None,
    sites: Sequence[str] = (),
    revoke: Sequence[str] = (),
    renew: bool = False,
) -> list[str]:
    """Do what is asked, or nothing if any of it is wrong. Return a line for each change."""
    hosts = tuple(dict.fromkeys(map(_checked_host, hosts)))
    _check_names(sites, revoke)
    if (folder / CARD).exists():
        # The server's kit may have moved to its own machine, where revoking cannot wait.
        server = ServerKit.open(folder)
        if hosts or port or sites or renew or not revoke:
            raise InputError(f"{folder} is a kit. Give the folder that was provisioned.")
    elif (folder / "server" / CARD).exists():
        server = ServerKit.open(folder / "server")
    else:
        _require_new(folder, hosts, sites, revoke)
        server = ServerKit(folder / "server", _card(hosts, port or DEFAULT_PORT))
    admitted = server.site_names()
    for name in revoke:
        if name not in admitted:
            raise InputError(
                f"--revoke {name}: no such site is admitted. {suggest(name, admitted)}"
            )

    changes = []
    if not (server.folder / CARD).exists():
        changes.append(_found(folder, server))
    else:
        card = _card(hosts or server.card.hosts, port or server.card.port)
        if renew or card != server.card:
            server = ServerKit(server.folder, card)
            changes.append(_reissue(folder, server))
    for name in dict.fromkeys(revoke):
        server.public_key_file(name).unlink()
        changes.append(f"Revoked {name}. A server that runs from {server.folder} drops it now.")
    for name in dict.fromkeys(sites):
        if name in server.site_names():
            changes.append(f"{name} is already admitted, and keeps its key.")
        else:
            changes.append(_add_site(folder / "sites" / name, server))
    return changes or [f"Nothing to change. Admitted: {', '.join(admitted) or 'no site'}."]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _found(folder: Path, server: ServerKit) -> str:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    # Keys and data must not reach a repository by an absent-minded `git add`.
    write_atomically(folder / ".gitignore", "*\n")
    server.folder.mkdir(exist_ok=True, mode=0o700)
    new_authority().write(*_authority_files(folder))
    _certify(folder, server)
    return f"Made the server's kit, for {server.card.address}: {server.folder}"


def _reissue(folder: Path, server: ServerKit) -> str:
    _certify(folder, server)
    for card_file in folder.glob(f"sites/*/{CARD}"):
        _site_card(server, card_file.parent.name).write(card_file.parent)
    return (
        f"Renewed the server's certificate, for {', '.join(server.card.hosts)}. Restart the "
        f"server. Sites reach it at {server.card.address}; if that is new, send each its kit.json."
    )


def _certify(folder: Path, server: ServerKit) -> None:
    certificate_file, key_file = _authority_files(folder)
    credential = new_server_credential(
        Credential.read(certificate_file, key_file), server.card.hosts
    )
    credential.write(server.certificate_file, server.key_file)
    write_atomically(server.authority_file, certificate_file.read_bytes())
    server.card.write(server.folder)


def _add_site(folder: Path, server: ServerKit) -> str:
    kit = SiteKit(folder, _site_card(server, folder.name))
    private_key, public_key = new_site_key()
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    write_atomically(kit.authority_file, server.authority())
    write_atomically(kit.key_file, private_key, private=True)
    if not kit.settings_file.exists():
        write_atomically(kit.settings_file, TEMPLATE.read_bytes(), private=True)
    kit.card.write(folder)
    write_atomically(server.public_key_file(kit.name), public_key)
    return f"Made the kit of {kit.name}: {folder}"


def _authority_files(folder: Path) -> tuple[Path, Path]:
    return folder / "authority" / "ca.crt", folder / "authority" / "ca.key"


def _card(hosts: Sequence[str], port: int) -> Card:
    return Card.parse({"hosts": hosts, "port": port}, prefix="--")


def _site_card(server: ServerKit, name: str) -> Card:
    return Card(site=name, hosts=server.card.hosts[:1], port=server.card.port)


def _checked_host(text: str) -> str:
    try:
        address = ipaddress.ip_address(text)
        if not address.is_unspecified:
            return str(address)
    except ValueError:
        if _HOST_NAME.fullmatch(text.lower()):
            return text.lower()
    raise InputError(
        f"--host {text!r}: give the name or address at which sites reach the server, such as "
        "fl.example.org or 192.0.2.7, with no scheme. The port has its own option, --port."
    )


def _check_names(sites: Sequence[str], revoke: Sequence[str]) -> None:
    if len(sites) > MOST_SITES:
        raise InputError(f"{len(sites):,} sites are too many. Give {MOST_SITES:,} at most.")
    for name in (*sites, *revoke):
        if not SITE_NAME.fullmatch(name):
            raise InputError(
                f"{name!r} cannot name a site. Use up to 63 of a-z, 0-9, - and _, beginning with "
                "a letter or digit, and repeat the option for each site."
            )


def _require_new(
    folder: Path, hosts: Sequence[str], sites: Sequence[str], revoke: Sequence[str]
) -> None:
    if folder.is_file() or any(path.is_file() for path in folder.rglob("*")):
        raise InputError(f"{folder} holds files, but no federation. Choose a new or empty folder.")
    if revoke or not hosts or not sites:
        raise InputError(
            f"{folder} holds no federation yet. Make one with --host NAME (where sites reach the "
            "server) and --site NAME for each site."
        )
