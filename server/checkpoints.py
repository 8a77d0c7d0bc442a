"""The server's checkpoints: the global model and the server rule's state after a round."""

from collections.abc import Callable
from pathlib import Path

from strategies.base.method import Method
from strategies.base.trained import restore
from tailflower_core.engine.flat import GLOBAL, FlatModel
from tailflower_core.errors import RunError
from tailflower_core.tensor_files import DamagedFileError, load_tensors, save_tensors

_STATE, _VELOCITY, _RECENT = "server-state/", "server-velocity/", "server-recent/"


class Checkpoints:
    def __init__(self, run: Path) -> None:
        self._folder = run / "checkpoints"

    def path(self, round_: int) -> Path:
        return self._folder / f"round-{round_:06d}.safetensors"

    def rounds(self) -> list[int]:
        files = self._folder.glob(f"round-{'[0-9]' * 6}.safetensors")
        return sorted(int(file.stem[-6:]) for file in files)

    def save(self, round_: int, method: Method, model: FlatModel) -> None:
        state = {_STATE + name: value for name, value in method.state_dict().items()}
        state |= {_VELOCITY + name: value for name, value in method.momentum.velocity.items()}
        state |= {_RECENT + name: value for name, value in method.recent.weights.items()}
        tensors = model.named(model.weights(GLOBAL)) | state
        save_tensors(self.path(round_), "checkpoint", tensors, {"round": round_})

    def load(self, round_: int, method: Method, model: FlatModel) -> None:
        tensors, _ = load_tensors(self.path(round_), "checkpoint")
        restore(model, tensors, GLOBAL, self.path(round_))
        state, method.momentum.velocity, method.recent.weights = (
            {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
            for prefix in (_STATE, _VELOCITY, _RECENT)
        )
        method.load_state_dict(state)

    def load_newest(
        self, method: Method, model: FlatModel, note: Callable[[str], None]
    ) -> int | None:
        """Load the newest whole checkpoint and return its round; None if there are none at all."""
        rounds = self.rounds()
        for round_ in reversed(rounds):
            try:
                self.load(round_, method, model)
            except DamagedFileError:
                note(f"{self.path(round_)} is damaged. Falling back to the one before.")
                continue
            for damaged in rounds[rounds.index(round_) + 1 :]:
                self.path(damaged).unlink()
            return round_
        if rounds:
            raise RunError(
                f"Every checkpoint in {self._folder} is damaged. Restore one from a copy, or "
                "start a new run."
            )
        return None

    def prune(self, keep: int, pinned: int | None) -> None:
        for round_ in self.rounds()[:-keep]:
            if round_ != pinned:
                self.path(round_).unlink()
