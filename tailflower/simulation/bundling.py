"""Which clients train together. That changes the rounding, so the machine has no say in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from flwr.app import Message

from strategies.base import wire
from strategies.base.method import Method
from strategies.base.registry import has_pure_steps
from tailflower_core.config.settings import Config
from tailflower_core.models.resnet import STAGES

_MOST_ROWS, _MOST_VALUES = 64, 2**29
# On a CPU, batching wins while a step is too small to outweigh the cost of calling its kernels.
_CPU_ROWS, _SMALL_STEP = 16, 2**20
# Rounding differences grow with every step.
_FEW_STEPS = 32


@dataclass(frozen=True)
class Bundling:
    nodes: frozenset[int] = frozenset()
    """Those that may train with others."""
    rows: int = 1
    least: int = 1
    """With fewer such nodes in a round, all train alone."""

    @classmethod
    def choose(
        cls, config: Config, method: Method, samples: Mapping[int, int], *, on_cpu: bool
    ) -> "Bundling":
        """`samples` has each node's sample count, and `on_cpu` says where the workers train."""
        plan, uses_sgd = method.plan, type(method).optimiser is Method.optimiser
        if config.engine == "plain" or not (uses_sgd and has_pure_steps(method)):
            return cls()
        values = sum(array.numel() for array in method.new_model().arrays.values())
        if config.engine == "batched":
            rows = _CPU_ROWS if on_cpu else _MOST_ROWS
            return cls(frozenset(samples), max(1, min(rows, _MOST_VALUES // values)))
        if not on_cpu or plan.model.name in STAGES or values * plan.train.batch_size > _SMALL_STEP:
            return cls()
        small = (node for node, count in samples.items() if plan.steps(count) <= _FEW_STEPS)
        return cls(frozenset(small), _CPU_ROWS, least=_CPU_ROWS)

    def bundles(self, messages: Sequence[Message]) -> list[list[Message]]:
        """The cohort comes largest first, so neighbours are of like size."""
        if not any(message.metadata.message_type == wire.TRAIN for message in messages):
            # These are answered one by one. In a bundle, their weights travel to a worker once.
            return _cut(messages, max(min(len(messages), _MOST_ROWS), len(messages) // _CPU_ROWS))
        joint, alone = list[Message](), list[list[Message]]()
        for message in messages:
            about = message.metadata
            if about.message_type == wire.TRAIN and about.dst_node_id in self.nodes:
                joint.append(message)
            else:
                alone.append([message])
        if len(joint) < self.least or not _same_orders(joint):
            return [[message] for message in messages]
        return alone + _cut(joint, -(-len(joint) // self.rows))


def _cut(messages: Sequence[Message], count: int) -> list[list[Message]]:
    ends = [len(messages) * number // count for number in range(1, count + 1)]
    return [list(messages[start:end]) for start, end in pairwise([0, *ends])]


def _same_orders(messages: Sequence[Message]) -> bool:
    return all(message.content is messages[0].content for message in messages)
