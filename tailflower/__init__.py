"""Federated learning for imbalanced data, on Flower."""
