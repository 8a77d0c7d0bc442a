"""The Ray runtime. Only `relay.py` imports Ray, and it runs as a process of its own."""
