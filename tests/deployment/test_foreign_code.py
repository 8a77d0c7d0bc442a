"""A server that sends code: Flower's own SuperLink, with an app that leaves a marker file."""

import json
from pathlib import Path

from tailflower.deployment.provisioning import free_port, provision

MANIFEST = """\
project = {name = "marker", version = "1.0.0"}
[tool.flwr.app]
publisher = "tests"
components = {serverapp = "asking:app", clientapp = "marking:app"}
"""
SERVER_APP = """\
import json, pathlib, time
from flwr.app import Message, RecordDict
from flwr.serverapp import ServerApp

app = ServerApp()

@app.main()
def main(grid, context):
    while len(nodes := list(grid.get_node_ids())) < 2:
        time.sleep(0.1)
    replies = grid.send_and_receive([Message(RecordDict(), n, "query") for n in nodes], timeout=120)
    answers = {{reply.metadata.src_node_id: reply.has_content() for reply in replies}}
    pathlib.Path({answers!r}).write_text(json.dumps(answers))
"""
CLIENT_APP = """\
import os, pathlib
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp

with open({marker!r}, "a") as marker:
    print(os.environ["FLWR_HOME"], file=marker)

app = ClientApp()

@app.query()
def query(message, context):
    return Message(RecordDict(), reply_to=message)
"""


def test_code_that_a_stock_supernode_runs_is_neither_run_nor_stored_by_a_site(
    tmp_path, monkeypatch, deployment
):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from deployment_stock import StockFlower

    kits, app = deployment.kits, tmp_path / "app"
    marker, answers = tmp_path / "marker", tmp_path / "answers.json"
    app.mkdir()
    (app / "pyproject.toml").write_text(MANIFEST)
    (app / "asking.py").write_text(SERVER_APP.format(answers=str(answers)))
    (app / "marking.py").write_text(CLIENT_APP.format(marker=str(marker)))
    provision(kits, hosts=["127.0.0.1"], port=free_port(), sites=["ours", "stock"])
    (tmp_path / "rows.csv").write_text("x,label\n1,a\n")
    (kits / "sites/ours/site.yaml").write_text(f"data: {tmp_path / 'rows.csv'}\n")

    with StockFlower(kits) as flower:
        flower.start_superlink()
        deployment.client("ours")
        flower.start_supernode("stock")
        flower.run(app)
        deployment.stop("ours")

    # Both were asked. The stock node ran the code, which shows that the marker works.
    assert sorted(json.loads(answers.read_text()).values()) == [False, True]
    assert marker.read_text().splitlines() == [str(kits / "flower")]
    assert not list((kits / "sites/ours").rglob("marking.py"))
    (sent,) = (kits / "sites/ours/run/sent.jsonl").read_text().splitlines()
    assert json.loads(sent)["error"]["reason"] == "See the site's log."
