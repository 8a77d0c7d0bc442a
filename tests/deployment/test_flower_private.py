"""Flower may move its private names in any release. These fail first, and say which."""

import ast
import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest
from flwr.app import Message, RecordDict

from strategies.base import flower_private

ROOT = Path(flower_private.__file__).parents[3]
PACKAGES = ("tailflower", "server", "client", "strategies", "ildl_local", "tailflower_core")
PUBLIC = {"flwr.app", "flwr.clientapp", "flwr.serverapp", "flwr.serverapp.strategy"}


def test_no_other_module_imports_a_private_name():
    found = set()
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            modules += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            if any(name.split(".")[0] == "flwr" and name not in PUBLIC for name in modules):
                found.add(path.parent.name)
    assert found == {"flower_private"}


@pytest.mark.parametrize("part", [m.name for m in pkgutil.iter_modules(flower_private.__path__)])
def test_every_private_import_resolves(part):
    assert importlib.import_module(f"{flower_private.__name__}.{part}").__doc__


@pytest.mark.parametrize(
    ("ours", "hooks"),
    [
        ("object_store:SpooledStore", "preregister put get delete"),
        (
            "link_state:ResidentLinkState",
            "delete_messages deactivate_node store_object store_message_and_object_tree",
        ),
        (
            "supernode:_ResidentNodeState",
            "set_node_id store_fab create_task get_message_processing_duration "
            "get_messages_legacy delete_messages",
        ),
    ],
)
def test_every_method_that_we_override_is_still_flowers(ours, hooks):
    (theirs,) = pkgutil.resolve_name(f"{flower_private.__name__}.{ours}").__bases__
    assert [hook for hook in hooks.split() if not hasattr(theirs, hook)] == []


def test_the_supernode_still_calls_the_hooks_that_the_trainer_hangs_on():
    source = inspect.getsource(importlib.import_module("flwr.supernode.start_client_internal"))
    hooks = ("set_node_id", "store_fab", "create_task", "get_messages_legacy", "delete_messages")
    assert [hook for hook in hooks if f"state.{hook}(" not in source] == []


def test_the_link_state_still_has_the_lock_that_we_replace():
    from flwr.supercore.corestate.in_memory_corestate import InMemoryCoreState

    assert "self._lock_object_push_sessions =" in inspect.getsource(InMemoryCoreState.__init__)


def test_a_message_takes_the_run_and_the_id_that_we_give_it():
    from strategies.base.flower_private.local_runs import assign_id, start_local_run

    run = start_local_run()
    message = Message(RecordDict(), 7, "train")
    assign_id(message, "abc")
    assert (message.metadata.run_id, message.metadata.message_id) == (run.run_id, "abc")
