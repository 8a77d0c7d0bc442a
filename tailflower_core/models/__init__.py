"""Backbones, and the classifier that puts a head on one."""
