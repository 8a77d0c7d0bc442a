"""A deployed site: its settings file, and the SuperNode with the trainer resident in it."""
