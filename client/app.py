"""The ClientApp. Whatever leaves a site passes through here, and is written down first."""

import logging
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, cast

import torch
from flwr.app import Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from client.site import Site, TrainingOrders
from client.workbench import RefusalError, Setup, Workbench
from strategies.base import wire
from tailflower_core.data.schema import MismatchError
from tailflower_core.engine.cores import torch_threads
from tailflower_core.engine.flat import Weights
from tailflower_core.errors import TailflowerError
from tailflower_core.files import append_line

SENT, LOG = "sent.jsonl", "errors.log"
Orders = dict[str, Any]
Answer = Callable[[Site, Setup, Orders, Weights], RecordDict]

logger = logging.getLogger("tailflower.site")


def create_app(site_of: Callable[[Context], Site], *, raise_errors: bool = False) -> ClientApp:
    """A ClientApp for the site that `site_of` gives.

    A failure's details can quote data, so they go to the site's log and the server gets a code.
    A simulation has no such border, and sets `raise_errors`.
    """

    def handler(answer: Answer) -> Callable[[Message, Context], Message]:
        def handle(message: Message, context: Context) -> Message:
            site = site_of(context)
            try:
                with torch_threads(site.workbench.threads):
                    content = answer(site, *opened(message, site.workbench))
                reply = Message(content, reply_to=message)
            except Exception as error:
                if raise_errors:
                    raise
                reply = Message(_report(site, error), reply_to=message)
            record_sent(site, reply)
            return reply

        return handle

    app = ClientApp()
    app.query("join")(handler(_join))
    app.query("survey")(handler(_answer))
    app.train()(handler(_train))
    app.evaluate()(handler(_close))
    return app


def opened(message: Message, workbench: Workbench) -> tuple[Setup, Orders, Weights]:
    orders = dict(message.content.config_records[wire.ORDERS])
    weights = message.content.array_records.get(wire.WEIGHTS)
    setup = workbench.setup(cast(str, orders["plan"]))
    return setup, orders, wire.unpack(weights) if weights else {}


def record_sent(site: Site, reply: Message) -> None:
    site.home.mkdir(parents=True, exist_ok=True)
    group = reply.metadata.group_id
    about = {
        "time": _now(),
        "type": reply.metadata.message_type,
        "round": int(group) if group.isdecimal() else None,
    }
    append_line(site.home / SENT, about | wire.describe(reply), sync=not site.simulated)


def _join(site: Site, setup: Setup, orders: Orders, weights: Weights) -> RecordDict:
    return RecordDict({wire.METRICS: MetricRecord(dict(site.join(setup)))})


def _answer(site: Site, setup: Setup, orders: Orders, weights: Weights) -> RecordDict:
    answer = site.answer(setup, int(orders["round"]), weights, final=bool(orders.get("final")))
    name = "+".join(setup.method.discloses) or "answer"  # As the site's own records show it.
    return RecordDict({wire.METRICS: MetricRecord({name: answer})})


def training_orders(orders: Orders, weights: Weights) -> TrainingOrders:
    broadcast = {
        key.removeprefix(wire.BROADCAST): torch.tensor(value)
        for key, value in orders.items()
        if key.startswith(wire.BROADCAST)
    }
    checkpoints, scored = orders.get("checkpoints", ()), bool(orders.get("score"))
    return TrainingOrders(int(orders["round"]), weights, checkpoints, scored, broadcast)


def _train(site: Site, setup: Setup, orders: Orders, weights: Weights) -> RecordDict:
    round_, ahead, site.ahead = int(orders["round"]), site.ahead, None
    trained = ahead or site.train(setup, training_orders(orders, weights))
    metrics = MetricRecord({"round": round_, "samples": trained.samples, "loss": trained.loss})
    content = RecordDict({wire.WEIGHTS: trained.weights, wire.METRICS: metrics})
    if trained.scores:
        content[wire.SCORES] = MetricRecord(dict(trained.scores))
    return content


def _close(site: Site, setup: Setup, orders: Orders, weights: Weights) -> RecordDict:
    scores = site.close(setup, int(orders["round"]), weights)
    return RecordDict({wire.SCORES: MetricRecord(dict(scores))})


def _report(site: Site, error: Exception) -> Error:
    details = str(error) if isinstance(error, TailflowerError) else traceback.format_exc()
    if isinstance(error, RefusalError):
        details = f"{site.name} can't take part: {details}"
    logger.error("%s", details)
    site.home.mkdir(parents=True, exist_ok=True)
    with (site.home / LOG).open("a", encoding="utf-8") as log:
        log.write(f"{_now()} {details}\n")
    if isinstance(error, RefusalError):
        return Error(wire.Code.REFUSED, str(error))
    if isinstance(error, MismatchError):
        return Error(wire.Code.REFUSED, error.summary)
    return Error(wire.Code.FAILED, "it failed; its own log says why.")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
