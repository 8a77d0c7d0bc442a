"""A real cluster, whose nodes can't see the driver's folders."""

import json
import subprocess
import sys

import numpy as np
import pytest

import tailflower
from tailflower.simulation.on_ray.cluster import private_ray

HEAD = """
import json, sys, ray
print(ray.init(num_cpus=0, **json.loads(sys.argv[1]))["gcs_address"], flush=True)
sys.stdin.read()
"""

# As `ray.cluster_utils` adds a node. That one's head would send a report, and `ray start` needs a
# Ray that looks for its outside address.
NODE = """
import sys
from ray._private.node import Node
from ray._private.parameter import RayParams

resources = {"num_cpus": 1, "num_gpus": int(sys.argv[2]), "resources": {"TPU": 0}}
node = Node(RayParams(gcs_address=sys.argv[1], include_log_monitor=False, **resources))
print("up", flush=True)
sys.stdin.read()
"""

OWN_CODE = """
import os, signal, time
from pathlib import Path

from strategies.fedloge import FedLoGe

NODE = os.environ.get("TEST_NODE")


class Unlucky(FedLoGe):
    "When both nodes have trained, the worker on one dies. Later the whole other node does."

    def after_training(self, model, site):
        super().after_training(model, site)
        if NODE:
            assert os.listdir(os.environ["TEST_HIDDEN"]) == []
            marks = Path(os.environ["TEST_MARKS"])
            (marks / f"{NODE}-{os.getpid()}").touch()
            while not (any(marks.glob("a-*")) and any(marks.glob("b-*"))):
                time.sleep(0.05)
            if NODE == "a" and len(list(marks.glob("a-*"))) == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            if NODE == "b" and site.round > 1:
                (marks / "node killed").touch()
                os.killpg(0, signal.SIGKILL)


class Mistaken(FedLoGe):
    def loss(self, model, batch, site):
        import ray

        print("about to fail")
        raise ZeroDivisionError(sorted(ray.get_runtime_context().get_assigned_resources().items()))
"""


class Cluster:
    def __init__(self, island, folder):
        self.island, self.hidden, self.marks = island, folder / "driver", folder / "marks"
        for place in (self.hidden, self.marks, folder / "installed"):
            place.mkdir()
        for place in (self.hidden, folder / "installed"):
            (place / "own_ray_code.py").write_text(OWN_CODE)
        self.environment, options = private_ray(island.folder)
        self.environment |= {
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "300",
        }
        self._on_nodes = {
            "PYTHONPATH": str(folder / "installed"),
            "TEST_HIDDEN": str(self.hidden),
            "TEST_MARKS": str(self.marks),
        }
        self.head = island.start(
            *(sys.executable, "-c", HEAD, json.dumps(options)),
            env=self.environment,
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.address = self.head.stdout.readline().strip()

    def add_node(self, name, gpus=0):
        node = self.island.start(
            *("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"'),
            *(self.hidden, sys.executable, "-c", NODE, self.address, gpus),
            stdin=subprocess.PIPE,
            env=self.environment | self._on_nodes | {"TEST_NODE": name},
            cwd=self.island.folder,
        )
        assert "up\n" in node.stdout

    def python(self, code, status=0):
        environment = self.environment | {"RAY_ADDRESS": self.address}
        return self.island.run(
            *(sys.executable, "-c", f"import tailflower\n{code}"),
            env=environment,
            cwd=self.hidden,
            status=status,
        )


@pytest.fixture
def cluster(island, tmp_path, monkeypatch):
    made = Cluster(island, tmp_path)
    monkeypatch.chdir(made.hidden)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return made


def test_two_nodes_give_the_local_run_though_a_worker_and_a_node_are_killed(
    cluster, assert_same_run, eventually
):
    # Large enough to lie in the nodes' object stores.
    features = np.random.default_rng(0).normal(size=(600, 512))
    np.savez("rows.npz", X=features, y=features[:, :4].argmax(1))
    changes = {
        "data": {"source": "rows.npz"},
        "strategy.name": "own_ray_code:Unlucky",
        "train.rounds": 5,
        "relabel.round": 3,
        "faults": {"dropout": 0.1, "delay": 0.1, "restart": 0.2, "server_restarts": 3},
    }
    cluster.add_node("a")
    cluster.add_node("b")
    shown = cluster.python(f"tailflower.simulate(out='ray', changes={changes}, runtime='ray')")
    local = tailflower.simulate(out="local", changes=changes | {"workers": 1}, quiet=True)

    assert_same_run(local.folder, cluster.hidden / "ray")
    assert "worker process was lost" in shown
    marks = sorted(mark.name.partition("-")[0] for mark in cluster.marks.iterdir())
    assert marks == ["a", "a", "b", "node killed"]
    eventually(lambda: not any(cluster.island.folder.glob("tailflower-*")))


def test_a_worker_asks_for_the_clusters_gpu_and_its_error_reaches_the_user(cluster):
    changes = {"strategy.name": "own_ray_code:Mistaken", "device": "auto"}
    cluster.add_node("a", gpus=1)
    shown = cluster.python(f"tailflower.simulate(changes={changes}, runtime='ray')", status=1)
    assert "about to fail" in shown
    assert "ZeroDivisionError: [('CPU', 1.0), ('GPU', 1.0)]" in shown
    assert 'own_ray_code.py", line' in shown


def test_a_cluster_that_can_run_nothing_ends_the_run_with_the_reason(cluster):
    shown = cluster.python(
        """
import os, pytest
with pytest.raises(tailflower.InputError, match="Ray has no node with a GPU"):
    tailflower.simulate(out="gpu", changes={"device": "cuda"}, runtime="ray")
os.environ["TAILFLOWER_RAY_WAIT"] = "1"
tailflower.simulate(out="cpu", runtime="ray")
""",
        status=1,
    )
    assert f"RunError: For 1 s, the Ray cluster at {cluster.address} has had no place" in shown
    assert not (cluster.hidden / "gpu").exists()
