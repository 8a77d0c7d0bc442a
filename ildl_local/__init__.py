"""Label-distribution estimators, in the style of scikit-learn.

Names are imported on first use, so that the losses and the metrics load without scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ildl_local.catalogue import ESTIMATORS, make_estimator

if TYPE_CHECKING:
    from ildl_local.baselines.adam_ldl_scl import AdamLDLSCL
    from ildl_local.baselines.edl_lrl import EDLLRL
    from ildl_local.baselines.ldl_lclr import LDLLCLR
    from ildl_local.baselines.ldl_ldm import LDLLDM
    from ildl_local.baselines.ldlsf import LDLSF
    from ildl_local.baselines.sa_bfgs import SABFGS
    from ildl_local.estimator import LabelDistributionEstimator
    from ildl_local.metrics import distribution_metrics
    from ildl_local.ofr import OFRCB, OFRDB, OFRFL
    from ildl_local.rda import RDA
    from ildl_local.skew import head_labels, imbalance_factor, skew_rows
    from ildl_local.storage import load_estimator, save_estimator
    from ildl_local.uniform import Uniform

__all__ = [
    "EDLLRL",
    "ESTIMATORS",
    "LDLLCLR",
    "LDLLDM",
    "LDLSF",
    "OFRCB",
    "OFRDB",
    "OFRFL",
    "RDA",
    "SABFGS",
    "AdamLDLSCL",
    "LabelDistributionEstimator",
    "Uniform",
    "distribution_metrics",
    "head_labels",
    "imbalance_factor",
    "load_estimator",
    "make_estimator",
    "save_estimator",
    "skew_rows",
]

_MODULES = {kind: module for module, kind in ESTIMATORS.values()} | {
    "LabelDistributionEstimator": "estimator",
    "distribution_metrics": "metrics",
    "head_labels": "skew",
    "imbalance_factor": "skew",
    "load_estimator": "storage",
    "save_estimator": "storage",
    "skew_rows": "skew",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return __all__
