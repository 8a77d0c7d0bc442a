"""Deals a simulation's data into kits, to rehearse a deployment before there is real data."""

import hashlib
from pathlib import Path

from client.deployment.settings import TEMPLATE
from server.deployment.settings import simulation_keys
from strategies.base.resolving import resolve
from tailflower.deployment.provisioning import provision
from tailflower_core.config.settings import BUILT_IN_DATA, Config
from tailflower_core.config.yaml_files import dump_yaml
from tailflower_core.data.deployed import save_partition
from tailflower_core.data.federation import FederatedData, federate
from tailflower_core.data.imbalance import frequency_groups
from tailflower_core.deployment.kits import CARD, SITE_NAME, ServerKit, SiteKit
from tailflower_core.errors import InputError
from tailflower_core.files import write_atomically
from tailflower_core.text import printable

PARTITION = "partition.safetensors"


def provision_dealt(folder: Path, config: Config, hosts: list[str], port: int | None) -> list[str]:
    """Make a site for each partition. Asked for the same again, it changes nothing."""
    receipt = folder / "dealt.sha256"
    digest = hashlib.sha256(config.model_dump_json().encode()).hexdigest()
    if receipt.exists() and receipt.read_text() == digest:
        return provision(folder, hosts=hosts, port=port)
    if (folder / "server" / CARD).exists():
        raise InputError(f"{folder} holds another federation. Deal the data into a new folder.")
    if config.faults:
        raise InputError("faults: they are only staged in a simulation. Remove the key.")
    data = federate(config)
    config = resolve(config, data.schema)
    names = kit_names(data)
    changes = provision(folder, hosts=hosts, port=port, sites=list(names))
    settings = TEMPLATE.read_text().replace("data: null           ", f"data: {PARTITION}")
    # The sites of a rehearsal share one machine.
    settings = settings.replace("threads: null", f"threads: {config.threads or 1:<4}")
    for kit, name in names.items():
        write_atomically(deal(folder, kit, data, name).settings_file, settings, private=True)
        whose = "" if name == kit else f", those of {printable(name)}"
        changes.append(f"{kit} has {len(data.shards[name]):,} training rows{whose}.")
    server = ServerKit.open(folder / "server")
    write_atomically(server.config_file, dump_yaml(_server_config(config, data)))
    write_atomically(receipt, digest)
    return [*changes, f"The run's config is {server.config_file}"]


def kit_names(data: FederatedData) -> dict[str, str]:
    """The data's sites by the name of their kit. A table may call them anything."""
    if all(map(SITE_NAME.fullmatch, data.shards)):
        return {name: name for name in data.shards}
    return {f"site-{number}": name for number, name in enumerate(data.shards, start=1)}


def deal(folder: Path, kit: str, data: FederatedData, name: str) -> SiteKit:
    site_kit = SiteKit.open(folder / "sites" / kit)
    save_partition(site_kit.folder / PARTITION, data.site(name), data.schema)
    (site_kit.folder / PARTITION).chmod(0o600)
    return site_kit


def _server_config(config: Config, data: FederatedData) -> dict[str, object]:
    tree, classes = config.model_dump(mode="json", exclude_defaults=True), data.schema.classes
    for key in simulation_keys(config):
        section, _, last = key.rpartition(".")
        del (tree[section] if section else tree)[last]
    if config.data.root == Config().data.root:
        tree["data"].pop("root", None)  # The default is under the home folder of whoever serves.
    if config.data.source not in BUILT_IN_DATA:
        tree["data"]["schema"] = data.schema.model_dump(mode="json")
    if config.task == "classification" and config.evaluate.groups is None:
        groups = frequency_groups(data.class_counts()) or {}
        named = {group: [classes[index] for index in members] for group, members in groups.items()}
        if named:
            tree.setdefault("evaluate", {})["groups"] = named
    return tree
