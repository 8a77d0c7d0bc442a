"""A whole federation on one machine: the real apps, over a Grid of our own."""
