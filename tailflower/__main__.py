"""`python -m tailflower`, which behaves as the command does."""

import sys
from pathlib import Path

if not sys.flags.safe_path and Path(sys.path[0]) != Path(__file__).parent.parent:
    # The working folder may hold a server.py or client.py of the user's own.
    del sys.path[0]

from tailflower.cli import main

main()
