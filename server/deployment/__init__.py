"""A deployed server: the SuperLink behind its gateway, and the ServerApp beside it."""
