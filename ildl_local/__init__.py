"""Label-distribution estimators, in the style of scikit-learn.

Names are imported on first use, so that the losses and the metrics load without scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ildl_local.catalogue import ESTIMATORS, make_estimator

if TYPE_CHECKING:
    from ildl_local.auto import Auto
    from ildl_local.baselines.adam_ldl_scl import AdamLDLSCL
    from ildl_local.baselines.edl_lrl import EDLLRL
    from ildl_local.baselines.ldl_lclr import LDLLCLR
    from ildl_local.baselines.ldl_ldm import LDLLDM
    from ildl_local.baselines.ldlsf import LDLSF
    from ildl_local.baselines.sa_bfgs import SABFGS
    from ildl_local.estimator import LabelDistributionEstimator
    from ildl_local.metrics import distribution_metrics
    from ildl_local.ofr import OFRCB, OFRDB, OFRFL
    from ildl_local.protocol import PAPER_RULES, SamplingRule, imbalanced_splits
    from ildl_local.rda import RDA
    from ildl_local.storage import load_estimator, save_estimator
    from ildl_local.uniform import Uniform
    from tailflower_core.data.skew import head_labels, imbalance_factor, skew_rows

__all__ = [
    "EDLLRL",
    "ESTIMATORS",
    "LDLLCLR",
    "LDLLDM",
    "LDLSF",
    "OFRCB",
    "OFRDB",
    "OFRFL",
    "PAPER_RULES",
    "RDA",
    "SABFGS",
    "AdamLDLSCL",
    "Auto",
    "LabelDistributionEstimator",
    "SamplingRule",
    "Uniform",
    "distribution_metrics",
    "head_labels",
    "imbalance_factor",
    "imbalanced_splits",
    "load_estimator",
    "make_estimator",
    "save_estimator",
    "skew_rows",
]

_MODULES = {kind: f".{module}" for module, kind in ESTIMATORS.values()} | {
    "LabelDistributionEstimator": ".estimator",
    "distribution_metrics": ".metrics",
    **dict.fromkeys(["PAPER_RULES", "SamplingRule", "imbalanced_splits"], ".protocol"),
    **dict.fromkeys(["load_estimator", "save_estimator"], ".storage"),
    **dict.fromkeys(["head_labels", "imbalance_factor", "skew_rows"], "tailflower_core.data.skew"),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name], __name__), name)

    def __dir__():
        return __all__
