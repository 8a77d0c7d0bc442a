"""`auto`: an ensemble that is calibrated out of fold, then corrected for the population."""

from ildl_local.auto.ensemble import Auto

__all__ = ["Auto"]
