import pytest

from client.deployment.settings import TEMPLATE, SiteSettings
from server.deployment.settings import load_server_config
from tailflower.deployment.dealing import provision_dealt
from tailflower.deployment.provisioning import provision
from tailflower_core.config.loading import load_config
from tailflower_core.data.deployed import read_server_data, read_site_data
from tailflower_core.deployment.kits import ServerKit
from tailflower_core.errors import InputError


def test_the_template_states_the_defaults_and_they_keep_counts_and_code_out(tmp_path):
    (tmp_path / "own.csv").touch()
    (tmp_path / "site.yaml").write_text(TEMPLATE.read_text().replace("data: null", "data: own.csv"))
    settings = SiteSettings.read(tmp_path / "site.yaml")
    assert settings == SiteSettings(data=tmp_path / "own.csv")
    assert (settings.share.class_counts, settings.allow_code) == (False, ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEMPLATE.read_text(), "give the path of this site's data"),
        ("data: gone.csv", "gone.csv doesn't exist"),
        ("data: .\nclass_counts: true", 'Did you mean "share.class_counts"'),
    ],
    ids=["unedited", "missing data", "misplaced key"],
)
def test_wrong_site_settings_are_refused_before_anything_starts(tmp_path, command, text, message):
    provision(tmp_path / "kits", hosts=["127.0.0.1"], sites=["leeds"])
    (tmp_path / "kits/sites/leeds/site.yaml").write_text(text)
    assert message in command("client", "kits/sites/leeds", status=2).stderr
    assert not (tmp_path / "kits/sites/leeds/run").exists()


@pytest.mark.parametrize(
    "change",
    ["partition.clients=3", "data.imbalance.factor=10", "data.source=own.csv", "threads=2"],
)
def test_a_server_refuses_a_key_that_would_have_no_effect(tmp_path, change):
    (tmp_path / "run.yaml").write_text("data: {source: digits}")
    assert load_server_config(tmp_path / "run.yaml", []).data.source == "digits"
    with pytest.raises(InputError, match="remove it"):
        load_server_config(tmp_path / "run.yaml", [change])


def test_a_table_is_dealt_so_that_each_kit_has_its_own_rows_and_the_server_none(tmp_path):
    rows = [f"{n},{'ab'[n % 2]},{'St Ann' if n < 30 else 'Zeta'}" for n in range(100)]
    (tmp_path / "all.csv").write_text("\n".join(["x,label,clinic", *rows]))
    data = {"source": str(tmp_path / "all.csv"), "label": "label", "keep": "x"}
    config = load_config({"data": data, "partition": {"by": "clinic"}})
    provision_dealt(tmp_path / "kits", config, ["127.0.0.1"], None)

    server = read_server_data(load_server_config(tmp_path / "kits/server/config.yaml", []))
    assert server.test is None
    settings = (SiteSettings.read(tmp_path / f"kits/sites/site-{n}/site.yaml") for n in (1, 2))
    sites = (read_site_data(own.data, server.schema)[0] for own in settings)
    assert [len(site.train) + len(site.held_out) for site in sites] == [30, 70]

    provision(tmp_path / "kits", revoke=["site-1"])
    provision_dealt(tmp_path / "kits", config, ["127.0.0.1"], None)
    assert ServerKit.open(tmp_path / "kits/server").site_names() == ["site-2"]
    with pytest.raises(InputError, match="another federation"):
        provision_dealt(tmp_path / "kits", config.changed({"seed": 1}), ["127.0.0.1"], None)
