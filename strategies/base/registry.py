"""From a strategy's name to its class."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pkgutil import resolve_name

from strategies.base.method import Method
from tailflower_core.config.settings import BUILT_IN_MODELS
from tailflower_core.errors import InputError, suggest
from tailflower_core.own_code import load_object
from tailflower_core.plan import Plan

BUILT_IN = {
    "auto": "strategies.auto:Auto",
    "fedavg": "strategies.fedavg:FedAvg",
    "fedprox": "strategies.fedprox:FedProx",
    "fednova": "strategies.fednova:FedNova",
    "moon": "strategies.moon:MOON",
    "climb": "strategies.climb:CLIMB",
    "fedlc": "strategies.fedlc:FedLC",
    "fedetf": "strategies.fedetf:FedETF",
    "fedetf-dr": "strategies.fedetf_dr:FedETFDotRegression",
    "fedloge": "strategies.fedloge:FedLoGe",
    "fedyoyo": "strategies.fedyoyo:FedYoYo",
    "rda": "strategies.rda:FederatedRDA",
}
DEFAULTS = {"classification": "auto", "label-distribution": "rda"}
_ENTRY_POINTS = "tailflower.strategies"
_lent: dict[str, list[type[Method]]] = defaultdict(list)


def find_method(name: str) -> type[Method]:
    """A built-in method, one that an installed package offers, or `module:Class`."""
    if _lent.get(name):
        found = _lent[name][-1]
    elif name in BUILT_IN:
        found = resolve_name(BUILT_IN[name])
    elif ":" in name:
        found = load_object(name, "strategy.name")
    elif name in (installed := entry_points(group=_ENTRY_POINTS)).names:
        found = installed[name].load()
    else:
        choices = [*BUILT_IN, *sorted(installed.names)]
        raise InputError(f"strategy.name: {name!r} is not a strategy. {suggest(name, choices)}")
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise InputError(f"strategy.name: {name} is not a strategy. Subclass tailflower.FedAvg.")
    return found


def build_method(plan: Plan) -> Method:
    return find_method(str(plan.strategy.name))(plan)


def has_pure_steps(method: Method) -> bool:
    """Whether a step is known to depend on tensors alone, so that it can be recorded or batched.

    Other people's code may read the round, count its calls or toss a coin in Python.
    """
    model, kind = method.plan.model, type(method)
    ours = f"{kind.__module__}:{kind.__name__}" in BUILT_IN.values()
    return ours and (model.frozen or model.name in BUILT_IN_MODELS)


@contextmanager
def lend(name: str, method: type[Method]) -> Iterator[None]:
    """Make a class that has no importable name known to this process for a while."""
    _lent[name].append(method)
    try:
        yield
    finally:
        _lent[name].remove(method)
