"""The method and model that stay loaded between rounds, and what a site lets a server ask for."""

import json
from collections.abc import Collection
from typing import NamedTuple

import torch

from strategies.base.method import Method
from strategies.base.registry import build_method, has_pure_steps
from tailflower_core import __version__
from tailflower_core.engine.devices import CPU
from tailflower_core.engine.flat import PERSONAL, FlatModel, Weights
from tailflower_core.engine.replay import Replays
from tailflower_core.engine.stack import Stack
from tailflower_core.errors import InputError
from tailflower_core.plan import Plan


class RefusalError(InputError):
    """The site won't take part. The text quotes no data, and goes to the server."""


class Setup(NamedTuple):
    method: Method
    model: FlatModel
    initial_personal: Weights


class Workbench:
    """One for each process; simulated sites share it.

    `own_code` lists the `module:name` references that the site will import, and `disclosures` what
    it lets a method send. None allows any, which is for simulation, where all is the user's own.
    """

    def __init__(
        self,
        threads: int,
        own_code: Collection[str] | None = (),
        disclosures: Collection[str] | None = (),
        *,
        engine: str = "auto",
        device: torch.device = CPU,
    ) -> None:
        self.threads, self._engine, self._device = threads, engine, device
        self._own_code, self._disclosures = own_code, disclosures
        self._loaded: tuple[str, Setup] | None = None
        self._stack: Stack | None = None

    def setup(self, plan_json: str) -> Setup:
        if self._loaded is None or self._loaded[0] != plan_json:
            method = self._method(plan_json)
            method.device, model = self._device, method.new_model(self._device)
            # No recorded step has run on a GPU, so there it has to be asked for.
            fast = self._engine == "batched" or (self._engine == "auto" and self._device == CPU)
            if fast and has_pure_steps(method):
                method.replays = Replays()
            initial = {name: array.clone() for name, array in model.weights(PERSONAL).items()}
            self._loaded = plan_json, Setup(method, model, initial)
            self._stack = None
        return self._loaded[1]

    def stack(self, rows: int) -> Stack:
        """Room for this many copies of the loaded model."""
        assert self._loaded is not None
        if self._stack is None or self._stack.rows < rows:
            self._stack = Stack(self._loaded[1].model, rows)
        return self._stack

    def _method(self, plan_json: str) -> Method:
        values = json.loads(plan_json)
        if values.get("version") != __version__:
            raise RefusalError(
                f"it runs Tailflower {__version__}, and the server {values.get('version')}. "
                "Install the same version on both."
            )
        try:
            plan = Plan.parse(values)
            for name in map(str, (plan.model.name, plan.strategy.name)):
                if ":" in name and self._own_code is not None and name not in self._own_code:
                    raise InputError(
                        f"its settings don't allow the code {name}. List it there to allow it."
                    )
            method = build_method(plan)
            for disclosure in method.discloses:
                if self._disclosures is not None and disclosure not in self._disclosures:
                    raise InputError(
                        f"with the server's strategy settings, {plan.strategy.name} sends "
                        f"{disclosure} (see docs/privacy.md), and the site has not consented. It "
                        "can list that under share.disclosures, or the server can change strategy."
                    )
            return method
        except InputError as error:
            raise RefusalError(str(error)) from error
