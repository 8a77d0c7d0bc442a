"""Every use of a name that Flower keeps private. Other packages use only Flower's public API.

tests/deployment/test_flower_private.py fails when a release of Flower moves one of these names.
"""
