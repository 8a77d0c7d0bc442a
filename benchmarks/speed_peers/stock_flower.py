"""The stock app on Flower's Ray simulation: python -m speed_peers.stock_flower WORK OUTCOME

`run_simulation` is the engine behind `flwr run`, without the time that a SuperLink takes to start.
"""

import os
import sys
import tempfile
from pathlib import Path


def keep_offline(home):
    """Flower and Ray read these settings when they are imported."""
    # Without this file, Ray asks the clouds' metadata addresses even when its statistics are off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.update(
        HOME=str(home),
        RAY_TMPDIR=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Listen on loopback, and look for no route out.
        FLWR_HOME=str(home / "flwr"),
        FLWR_TELEMETRY_ENABLED="0",
        FLWR_DISABLE_UPDATE_CHECK="1",
    )


def main(folder, outcome):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        keep_offline(Path(home))
        from flwr.simulation import run_simulation
        from speed_peers import stock_app, task

        work = task.read_work(folder)
        backend = {
            # Flower's default of two cores for a client would train one at a time on two cores.
            "client_resources": {"num_cpus": max(1, work.cores // work.cohort), "num_gpus": 0},
            # Ray would ask a metadata address about any device that it takes for a TPU.
            "init_args": {"address": "local", "num_cpus": work.cores, "resources": {"TPU": 0}},
        }
        server_app = stock_app.server_app(folder, outcome)
        run_simulation(server_app, stock_app.client_app, len(work.sizes), backend_config=backend)


if __name__ == "__main__":
    main(*sys.argv[1:])
