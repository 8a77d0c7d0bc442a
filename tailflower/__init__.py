"""Federated learning for imbalanced data, on Flower.

Names load on first use, so that importing this package doesn't import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tailflower_core import __version__
from tailflower_core.errors import InputError, RunError

if TYPE_CHECKING:
    from client.fedrela import relabel_probabilities
    from strategies.base.local import SiteFacts
    from strategies.base.method import Survey, Update
    from strategies.fedavg import FedAvg
    from tailflower.comparison.run import compare
    from tailflower.report import write_report
    from tailflower.result import Result
    from tailflower.serving.model import Model, load
    from tailflower.simulation.run import simulate
    from tailflower_core.data.batches import Batch

_HOMES = {
    "Batch": "tailflower_core.data.batches",
    "FedAvg": "strategies.fedavg",
    "Model": "tailflower.serving.model",
    "Result": "tailflower.result",
    "SiteFacts": "strategies.base.local",
    "Survey": "strategies.base.method",
    "Update": "strategies.base.method",
    "compare": "tailflower.comparison.run",
    "load": "tailflower.serving.model",
    "relabel_probabilities": "client.fedrela",
    "simulate": "tailflower.simulation.run",
    "write_report": "tailflower.report",
}

__all__ = [
    "Batch",
    "FedAvg",
    "InputError",
    "Model",
    "Result",
    "RunError",
    "SiteFacts",
    "Survey",
    "Update",
    "__version__",
    "compare",
    "load",
    "relabel_probabilities",
    "simulate",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tailflower' has no attribute {name!r}")
    from tailflower.shadowing import check_nothing_is_in_the_way

    check_nothing_is_in_the_way()
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
