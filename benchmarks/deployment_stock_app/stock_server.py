"""Flower's FedAvg, with no evaluation and no checkpoints. It notes when each round ends."""

import json
import time
from pathlib import Path

from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from safetensors.torch import load_file

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config, ends = context.run_config, []
    nodes = int(config["nodes"])
    result = FedAvg(fraction_evaluate=0, min_train_nodes=nodes, min_available_nodes=nodes).start(
        grid,
        ArrayRecord(load_file(str(config["weights"]))),
        num_rounds=int(config["rounds"]),
        evaluate_fn=lambda round_, arrays: ends.append(time.monotonic()),
    )
    if len(result.train_metrics_clientapp) == config["rounds"]:
        Path(str(config["ends"])).write_text(json.dumps(ends[1:]))
