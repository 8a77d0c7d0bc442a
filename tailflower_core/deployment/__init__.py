"""What a deployed server and its sites share: kits, supervision, status and health."""

FAREWELL = "farewell"
"""The name of a run's last message, and of its record: it tells a site that it may end."""

DEFAULT_OUT = "run"
"""The folder within its kit to which a server or a client writes, unless told another."""

DEFAULT_HEALTH = "127.0.0.1:0"
DEFAULT_PATIENCE = 86_400.0
"""The seconds for which a site waits for its server: enough for a night, and the day after."""
