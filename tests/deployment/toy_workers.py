"""Jobs for supervised workers that need no torch, so that they start in a moment."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tailflower_core.errors import InputError


def idle_with_a_child(post):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    post.update(state="idle", child_pid=child.pid)
    time.sleep(120)


def crash(post, times):
    tally = post.out / "starts"
    with tally.open("a") as file:
        file.write("x")
    if len(tally.read_text()) <= times:
        os._exit(0)


def refuse(post):
    raise InputError("data.csv: no such file.")


def doubling_site(post, kit, patience=60):
    """Doubles the arrays that it is sent. Asked to, it first dies once, or raises."""
    from flwr.app import Array, ArrayRecord, Message, RecordDict
    from flwr.clientapp import ClientApp

    from client.deployment.connection import Connection
    from tailflower_core.deployment.kits import SiteKit

    app = ClientApp()

    @app.train()
    def train(message, context):
        died = post.out / "died"
        if message.metadata.group_id == "die" and not died.exists():
            died.touch()
            os._exit(9)
        if message.metadata.group_id == "raise":
            raise ValueError("row 7 is Jane Doe")
        arrays = {k: Array(2 * v.numpy()) for k, v in message.content["arrays"].items()}
        return Message(RecordDict({"arrays": ArrayRecord(arrays)}), reply_to=message)

    Connection(SiteKit.open(Path(kit)), post, app).serve(patience)
