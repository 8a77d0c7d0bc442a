"""The estimators by name. Each is imported when it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tailflower_core.errors import InputError, suggest

if TYPE_CHECKING:
    from ildl_local.estimator import LabelDistributionEstimator

ESTIMATORS = {
    "auto": ("auto", "Auto"),
    "rda": ("rda", "RDA"),
    "ofr-fl": ("ofr", "OFRFL"),
    "ofr-cb": ("ofr", "OFRCB"),
    "ofr-db": ("ofr", "OFRDB"),
    "sa-bfgs": ("baselines.sa_bfgs", "SABFGS"),
    "edl-lrl": ("baselines.edl_lrl", "EDLLRL"),
    "ldlsf": ("baselines.ldlsf", "LDLSF"),
    "ldl-lclr": ("baselines.ldl_lclr", "LDLLCLR"),
    "adam-ldl-scl": ("baselines.adam_ldl_scl", "AdamLDLSCL"),
    "ldl-ldm": ("baselines.ldl_ldm", "LDLLDM"),
    "uniform": ("uniform", "Uniform"),
}
"""Each name's module in this package, and its class."""


def make_estimator(name: str = "auto", **settings: Any) -> "LabelDistributionEstimator":
    """Return the unfitted estimator of this name. Those that use no randomness ignore a
    `random_state`, so that one call can make any of them.

    >>> make_estimator("rda", epochs=10)
    RDA(epochs=10)
    """
    if name not in ESTIMATORS:
        raise InputError(f"{name!r} is not a method. {suggest(name, ESTIMATORS)}")
    module, kind = ESTIMATORS[name]
    estimator: LabelDistributionEstimator = getattr(import_module(f"ildl_local.{module}"), kind)()
    known = estimator.get_params()
    if "random_state" not in known:
        settings.pop("random_state", None)
    for key in settings.keys() - known.keys():
        advice = suggest(key, known) if known else "It has no settings."
        raise InputError(f"{name} has no setting {key!r}. {advice}")
    estimator.set_params(**settings).check_settings()
    return estimator
