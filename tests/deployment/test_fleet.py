"""A real SuperLink in this process, and real SuperNodes in others, over TLS on loopback."""

import base64
import shutil
import ssl

import httpx
import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Message, RecordDict

from server.deployment.fleet import Fleet
from server.deployment.gateway import LARGEST_REQUEST
from strategies.base.flower_private import link_state
from strategies.base.flower_private.local_runs import assign_id
from strategies.base.flower_private.supernode import SuperNode
from tailflower.deployment.provisioning import free_port, provision
from tailflower_core.deployment.kits import ServerKit, SiteKit, node_id
from tailflower_core.deployment.post import Post
from tailflower_core.errors import InputError, RunError

VALUES = np.arange(1_500_000, dtype=np.float32)  # More than one of Flower's chunks.


@pytest.fixture
def kits(tmp_path):
    provision(tmp_path / "kits", hosts=["127.0.0.1"], port=free_port(), sites=["leeds", "york"])
    return tmp_path / "kits"


@pytest.fixture
def fleet(kits, tmp_path):
    fleet = Fleet(ServerKit.open(kits / "server"), Post(tmp_path / "server"))
    with fleet.open():
        yield fleet


@pytest.fixture
def connect(fleet, kits, toy_worker, eventually):
    def start(name):
        site = toy_worker("doubling_site", name, kit=str(kits / "sites" / name))
        eventually(lambda: site.has_completed() or site.post.read()["state"] == "connected")
        return site

    return start


def request(name, group="1", values=VALUES):
    content = RecordDict({"arrays": ArrayRecord({"w": Array(values)})})
    return Message(content, node_id(name), "train", group_id=group)


def sign_on_and_off(kits, name):
    kit = SiteKit.open(kits / "sites" / name)
    SuperNode(kit.card.address, kit.authority(), kit.private_key()).knock()


def doubled(reply):
    return reply.content["arrays"]["w"].numpy()


@pytest.fixture
def caller(fleet, kits):
    """Calls the public port as a registered site would, but with no signature."""
    kit = ServerKit.open(kits / "server")
    with httpx.Client(
        base_url=f"https://{kit.card.address}",
        verify=ssl.create_default_context(cafile=kit.authority_file),
        headers={
            "content-type": "application/protobuf",
            "flwr-public-key": base64.b64encode(kit.public_key("leeds")).decode(),
        },
        trust_env=False,
    ) as client:
        yield client


def test_the_superlink_keeps_nothing_of_finished_rounds(fleet, connect, tmp_path):
    site = connect("leeds")
    for round_ in range(3):
        values = VALUES + round_
        (reply,) = fleet.grid.send_and_receive([request("leeds", values=values)], timeout=120)
        assert np.array_equal(doubled(reply), 2 * values)
    assert len(fleet.state.object_store) == 0
    assert (fleet.state.num_message_ins(), fleet.state.num_message_res()) == (0, 0)
    assert not any((tmp_path / "server/.deployment/spool").iterdir())

    (reply,) = fleet.grid.send_and_receive([request("leeds", "raise")], timeout=120)
    assert reply.error.reason == "See the site's log."
    assert not site.has_completed()


def test_a_site_that_dies_with_a_request_is_given_it_again(fleet, connect, eventually):
    site = connect("leeds")
    ids = fleet.grid.push_messages([request("leeds", "die")])
    (reply,) = eventually(lambda: site.has_completed() or fleet.grid.pull_messages(ids))
    assert (site.post.out / "died").exists()
    assert np.array_equal(doubled(reply), 2 * VALUES)

    fleet.dismiss(completed=False)
    with pytest.raises(RunError, match="failed at the server"):
        eventually(site.has_completed)


def test_a_request_to_a_site_that_stays_away_ends_in_an_error(fleet, kits, monkeypatch):
    sign_on_and_off(kits, "york")
    ids = fleet.grid.push_messages([request("york")])
    assert fleet.grid.pull_messages(ids) == []
    monkeypatch.setattr(link_state, "GRACE_SECONDS", 0)
    (reply,) = fleet.grid.pull_messages(ids)
    assert (reply.metadata.reply_to_message_id, reply.has_error()) == (ids[0], True)
    assert len(fleet.state.object_store) == 0


def test_a_revoked_key_is_cut_off_at_once_and_stays_out(fleet, kits, connect, eventually, tmp_path):
    site = connect("york")
    provision(kits, revoke=["york"], sites=["hull"])
    with pytest.raises(InputError, match="revoked"):
        eventually(site.has_completed)
    assert set(fleet.names.values()) == {"hull", "leeds"}
    assert fleet.grid.get_node_ids() == []
    connect("hull")
    assert fleet.grid.get_node_ids() == [node_id("hull")]


def test_a_key_revoked_while_the_server_was_down_is_refused(kits, tmp_path, toy_worker, eventually):
    provision(kits, revoke=["york"])
    with Fleet(ServerKit.open(kits / "server"), Post(tmp_path / "server")).open():
        site = toy_worker("doubling_site", kit=str(kits / "sites/york"))
        with pytest.raises(InputError, match="revoked"):
            eventually(site.has_completed)


@pytest.mark.parametrize(
    ("file", "message"), [("site.key", "refused the key"), ("ca.crt", "not the one that")]
)
def test_another_federations_key_or_authority_is_refused(
    fleet, kits, connect, tmp_path, file, message
):
    provision(tmp_path / "other", hosts=["127.0.0.1"], sites=["leeds"])
    shutil.copy(tmp_path / "other/sites/leeds" / file, kits / "sites/leeds")
    with pytest.raises(InputError, match=message):
        connect("leeds")
    assert fleet.grid.get_node_ids() == []


def test_a_second_copy_of_a_kit_does_not_displace_the_first(kits, connect, toy_worker, eventually):
    connect("leeds")
    copy = toy_worker("doubling_site", "copy", kit=str(kits / "sites/leeds"), patience=0)
    with pytest.raises(RunError, match="already connected"):
        eventually(copy.has_completed)


def test_a_site_waits_only_so_long_and_says_for_whom(kits, toy_worker, eventually):
    site = toy_worker("doubling_site", kit=str(kits / "sites/leeds"), patience=1)
    address = ServerKit.open(kits / "server").card.address
    with pytest.raises(RunError, match=f"waited 1 s for the server at {address}"):
        eventually(site.has_completed)


def test_only_the_fleet_api_is_served(caller):
    from flwr.superlink.main import create_app

    paths = set(create_app().openapi()["paths"]) | {"/docs", "/openapi.json"}
    assert {"/v1/control/start-run", "/v1/runtime/acquire-task"} <= paths
    served = {
        path
        for path in paths
        for method in ("GET", "POST")
        if caller.request(method, path).status_code != 404
    }
    fleet_api = {path for path in paths if path.startswith("/v1/fleet/")}
    assert served == fleet_api - {"/v1/fleet/register-node", "/v1/fleet/unregister-node"}
    assert caller.post("/v1/fleet/%2e%2e/control/list-runs").status_code == 404


def test_a_registered_public_key_without_its_signature_is_refused(caller):
    assert caller.post("/v1/fleet/pull-messages").status_code == 401


def test_a_request_of_unbounded_size_is_refused(caller):
    assert caller.post("/v1/fleet/push-object", content=iter([b"x"])).status_code == 411
    too_large = caller.post("/v1/fleet/push-object", content=bytes(LARGEST_REQUEST + 1))
    assert too_large.status_code == 413


def test_the_port_speaks_only_tls(caller):
    with pytest.raises(httpx.TransportError):
        caller.post(caller.base_url.copy_with(scheme="http", path="/v1/fleet/pull-messages"))


def test_a_port_in_use_is_named(fleet, kits, tmp_path):
    second = Fleet(ServerKit.open(kits / "server"), Post(tmp_path / "second"))
    with pytest.raises(InputError, match=r"Cannot listen on 127\.0\.0\.1"), second.open():
        pass


def test_a_site_cannot_reply_in_anothers_name(fleet, kits):
    from flwr.common.serde import message_to_proto
    from flwr.proto.fleet_pb2 import PushMessagesRequest
    from flwr.proto.message_pb2 import ObjectTree
    from flwr.proto.node_pb2 import Node
    from flwr.supernode.fleet_http_client import FleetHttpClient
    from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

    def push_as(name, reply):
        kit = SiteKit.open(kits / "sites" / name)
        signer = NodeAuthHttpInterceptor(kit.private_key(), kit.private_key().public_key())
        call = PushMessagesRequest(
            node=Node(node_id=node_id(name)),
            messages_list=[message_to_proto(reply)],
            message_object_trees=[ObjectTree(object_id=reply.metadata.message_id)],
        )
        address, authority = kit.card.address, kit.authority()
        with FleetHttpClient.from_server_address(address, False, authority, [signer]) as client:
            return client.PushMessages(call)

    sign_on_and_off(kits, "york")
    asked = request("york")
    fleet.grid.push_messages([asked])
    reply = Message(RecordDict(), reply_to=asked)
    assign_id(reply, reply.object_id)
    with pytest.raises(httpx.HTTPStatusError, match="400"):
        push_as("leeds", reply)
    assert push_as("york", reply).objects_to_push == [reply.metadata.message_id]
