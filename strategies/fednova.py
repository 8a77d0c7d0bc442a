"""FedNova (Wang et al., NeurIPS 2020)."""

from collections.abc import Callable, Iterable

from pydantic import Field, NonNegativeFloat

from strategies.base.averaging import StepMean
from strategies.base.method import Update
from strategies.fedprox import FedProx
from tailflower_core.engine.flat import Weights


class FedNova(FedProx):
    """Each site's change is divided by the work behind it, so that more steps give no more say.

    The steps follow from the sample count, so nothing more is sent.
    """

    class Settings(FedProx.Settings):
        mu: NonNegativeFloat = Field(0.0, description="Strength of a proximal penalty.")

    def aggregate(self, current: Weights, updates: Iterable[Update]) -> Weights:
        pull = self.plan.learning_rate(self.round) * self.settings.mu

        def effort(samples: int) -> tuple[float, float]:
            steps = self.plan.steps(samples)
            work = local_work(steps, self.plan.train.momentum, pull)
            return work, steps if pull else work

        return normalised_mean(current, updates, effort)


def normalised_mean(
    current: Weights, updates: Iterable[Update], effort: Callable[[int], tuple[float, float]]
) -> Weights:
    """`effort(samples)` gives what a site's change is divided by, and its effective steps."""
    mean, total, usual = StepMean(current), 0, 0.0
    for update in updates:
        work, steps = effort(update.samples)
        mean.add(update.weights, update.samples, scale=1 / work)
        total, usual = total + update.samples, usual + update.samples * steps
    return mean.result(scale=usual / max(total, 1))


def local_work(steps: int, momentum: float, pull: float) -> float:
    """The sum of the factors with which a site's gradients enter its change."""
    work = velocity = 0.0
    for _ in range(steps):
        velocity = momentum * velocity + 1
        if momentum:
            work += velocity
        if pull or not momentum:
            work = work * (1 - pull) + 1
    return work
