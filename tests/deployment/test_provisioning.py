import json
import shutil
import ssl
import stat

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from tailflower.deployment.provisioning import provision
from tailflower_core.deployment.kits import ServerKit, SiteKit
from tailflower_core.errors import InputError


@pytest.fixture
def folder(tmp_path):
    provision(tmp_path / "fed", hosts=["FL.example.org", "192.0.2.7"], sites=["leeds", "york"])
    return tmp_path / "fed"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def verify(folder, host):
    authority = x509.load_pem_x509_certificate((folder / "sites/leeds/ca.crt").read_bytes())
    certificate = x509.load_pem_x509_certificate((folder / "server/server.crt").read_bytes())
    PolicyBuilder().store(Store([authority])).build_server_verifier(host).verify(certificate, [])


def test_the_certificate_holds_for_the_given_hosts_and_no_other(folder):
    verify(folder, x509.DNSName("fl.example.org"))
    with pytest.raises(VerificationError):
        verify(folder, x509.DNSName("other.example.org"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server/server.crt", folder / "server/server.key")


def test_each_private_key_is_in_one_kit_and_closed_to_others(folder):
    secret = {path for path, text in contents(folder).items() if b"PRIVATE KEY" in text}
    assert {str(path.relative_to(folder)) for path in secret} == {
        "authority/ca.key",
        "server/server.key",
        "sites/leeds/site.key",
        "sites/york/site.key",
    }
    assert {stat.S_IMODE(path.stat().st_mode) for path in secret} == {0o600}
    assert len({path.read_bytes() for path in secret}) == 4


def test_adding_a_site_changes_no_existing_file(folder):
    before = contents(folder)
    provision(folder, hosts=["fl.example.org", "192.0.2.7"], sites=["leeds", "hull"])
    assert before.items() <= contents(folder).items()
    assert ServerKit.open(folder / "server").site_names() == ["hull", "leeds", "york"]


def test_a_revoked_site_comes_back_with_a_new_key_and_its_own_settings(folder):
    server, settings = ServerKit.open(folder / "server"), folder / "sites/york/site.yaml"
    settings.write_text("data: mine.csv\n")
    old = server.public_key("york")
    provision(folder, revoke=["york"])
    assert server.site_names() == ["leeds"]
    provision(folder, sites=["york"])
    assert server.public_key("york") != old
    assert settings.read_text() == "data: mine.csv\n"


def test_a_server_kit_that_has_moved_can_revoke(folder, tmp_path):
    moved = shutil.move(folder / "server", tmp_path / "elsewhere")
    provision(moved, revoke=["york"])
    assert ServerKit.open(moved).site_names() == ["leeds"]


def test_a_new_host_name_keeps_the_authority_and_the_sites_keys(folder):
    key = (folder / "sites/leeds/site.key").read_bytes()
    provision(folder, hosts=["new.example.org"], port=443)
    verify(folder, x509.DNSName("new.example.org"))
    assert SiteKit.open(folder / "sites/leeds").card.address == "new.example.org:443"
    assert (folder / "sites/leeds/site.key").read_bytes() == key


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"sites": ["hull", "../escape"]}, "cannot name a site"),
        ({"sites": ["a,b"]}, "repeat the option"),
        ({"sites": ["hull"], "revoke": ["yrok"]}, 'Did you mean "york"'),
        ({"hosts": ["https://fl.example.org"]}, "no scheme"),
        ({"hosts": ["fl.example.org:9092"]}, "--port"),
        ({"hosts": ["0.0.0.0"]}, "at which sites reach"),
        ({"port": 70_000, "revoke": ["york"]}, "--port"),
    ],
)
def test_a_wrong_request_changes_nothing(folder, request_, message):
    before = contents(folder)
    with pytest.raises(InputError, match=message):
        provision(folder, **request_)
    assert contents(folder) == before


def test_a_folder_of_other_files_is_not_provisioned(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds files"):
        provision(tmp_path, hosts=["localhost"], sites=["a"])


def test_a_kit_of_the_other_role_or_a_newer_release_is_named_as_such(folder):
    with pytest.raises(InputError, match="tailflower client"):
        ServerKit.open(folder / "sites/york")
    (folder / "server/kit.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        ServerKit.open(folder / "server")


def test_a_key_that_others_can_read_is_not_used(folder):
    (folder / "sites/york/site.key").chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        SiteKit.open(folder / "sites/york").private_key()
