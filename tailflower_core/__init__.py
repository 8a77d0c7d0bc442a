"""Config, data, models, the training engine and metrics. Nothing here imports Flower."""

__version__ = "0.1.0"
