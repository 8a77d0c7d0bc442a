"""Typed settings: their schema, and how they are read."""
