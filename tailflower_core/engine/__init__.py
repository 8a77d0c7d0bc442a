"""Local training and inference, for every method."""
