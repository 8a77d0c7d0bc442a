"""`simulate`: from a config to a finished run."""

from pathlib import Path

from server.lineage import RECORD, RunRecord
from server.observer import Observers
from server.run_folder import check_vacant
from strategies.base.resolving import resolve_strategy
from tailflower.display.closing import show_result
from tailflower.display.progress import Progress
from tailflower.new_folders import new_folder
from tailflower.report.live import reporting
from tailflower.result import Result
from tailflower.simulation.crew import this_machine
from tailflower.simulation.local import LocalFederation, simulated_experiment
from tailflower.simulation.on_ray.cluster import check_ray
from tailflower.simulation.on_ray.crew import ray_cluster
from tailflower_core.config.loading import Changes, ConfigSource, load_config
from tailflower_core.data.federation import federate
from tailflower_core.errors import InputError, suggest

RUNTIMES = ("local", "processes", "ray")


def simulate(
    config: ConfigSource = None,
    out: str | Path | None = None,
    *,
    changes: Changes = (),
    resume: bool = False,
    runtime: str = "local",
    quiet: bool = False,
) -> Result:
    """Run a federation on this machine, or with `runtime="ray"` on a Ray cluster.

    `config` is the path of a YAML file, or a dict; without it, the embedded example runs (or, with
    `resume`, the run's own config). `changes` sets dotted keys, as `--set` does. The run's folder
    is `out`, or a new one under `runs/`.

    Raises `InputError` for a wrong config or file, and `RunError` if the run can't finish.
    """
    if runtime not in RUNTIMES:
        raise InputError(f"--runtime: {runtime!r} is not a runtime. {suggest(runtime, RUNTIMES)}")
    if on_ray := runtime == "ray":
        check_ray()
    if resume and out is None:
        raise InputError("--resume: which run? Give its folder with --out.")
    given = None if out is None else Path(out).expanduser().absolute()
    if given and resume and config is None and (given / RECORD).exists():
        config = RunRecord.read(given).config
    settings = resolve_strategy(load_config(config, changes))
    folder = given or new_folder(str(settings.strategy.name).rpartition(":")[2]).absolute()
    check_vacant(folder, resume=resume)
    data = federate(settings)
    experiment = simulated_experiment(settings, data, folder, trains_here=not on_ray)

    with Progress(folder, quiet=quiet) as progress, reporting(folder, settings, data) as report:
        if resume and not (folder / RECORD).exists():
            progress.note(f"There is no run to resume in {folder}, so a new one starts.")
        progress.introduce(experiment.config, data)
        observer = Observers(progress, report)
        if runtime == "processes":
            from tailflower.deployment import processes

            processes.run(experiment, data, folder, observer, resume=resume)
        else:
            where = ray_cluster if on_ray else this_machine
            with LocalFederation.open(
                experiment, data, folder, observer, resume=resume, runtime=where
            ) as local:
                local.run()
    result = Result(folder)
    if not quiet:
        show_result(result)
    return result
