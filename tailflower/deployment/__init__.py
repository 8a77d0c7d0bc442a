"""Setting up a real federation, watching it, and running a whole one on loopback."""
