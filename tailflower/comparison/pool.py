"""Spreading whole runs over worker processes."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from tailflower.comparison.outcomes import Outcome, train
from tailflower.comparison.planning import Run
from tailflower.simulation.worker import Parcel, Worker

_LOST = "Its process was lost, perhaps for lack of memory. Resume with a lower --set workers."


def train_all(runs: Sequence[Run], at_once: int, ended: Callable[[Run, Outcome], None]) -> None:
    """Each run waits for its parent. One at a time, they are trained in this process."""
    # Those that others wait for come first, so that no core idles at the end.
    waiting = sorted(runs, key=lambda run: (_ancestors(run), run.config.seed))
    if min(at_once, len(runs)) <= 1:
        for run in waiting:
            ended(run, train(run))
        return

    parcel, unfinished = Parcel(train), set(runs)
    workers: list[Worker] = []
    idle: list[Worker] = []
    running: dict[Future[Outcome], tuple[Run, Worker]] = {}
    threads = ThreadPoolExecutor(at_once)
    try:
        while unfinished:
            ready = [run for run in waiting if run.parent not in unfinished]
            for run in ready[: at_once - len(running)]:
                waiting.remove(run)
                if fresh := not idle:
                    workers.append(Worker(parcel))
                worker = workers[-1] if fresh else idle.pop()
                running[threads.submit(_ask, worker, run, fresh=fresh)] = run, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                run, worker = running.pop(future)
                unfinished.remove(run)
                try:
                    outcome = future.result()
                    idle.append(worker)
                except (OSError, EOFError):
                    outcome = Outcome(failure=_LOST)
                ended(run, outcome)
    finally:
        for worker in workers:
            worker.kill()
        threads.shutdown()
        for worker in workers:
            worker.close()
        parcel.file.close()


def _ask(worker: Worker, run: Run, *, fresh: bool) -> Outcome:
    if fresh:
        worker.wait_until_ready()
    outcome: Outcome = worker(run)
    return outcome


def _ancestors(run: Run) -> int:
    count = 0
    while run.parent:
        run, count = run.parent, count + 1
    return count
