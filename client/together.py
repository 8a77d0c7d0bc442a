"""Simulated sites that train in one batched model, each from its own state and on its own data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from flwr.app import Message

from client.app import opened, training_orders
from client.site import Site, TrainingOrders
from client.workbench import Setup
from tailflower_core.engine.cores import torch_threads
from tailflower_core.engine.stack import Lane


def train_ahead(sites: Sequence[Site], message: Message) -> None:
    """Do the work that a message asks of each of these sites. Each then answers its own copy."""
    with torch_threads(sites[0].workbench.threads):
        setup, orders, weights = opened(message, sites[0].workbench)
        _train(sites, setup, training_orders(orders, weights))


def _train(sites: Sequence[Site], setup: Setup, orders: TrainingOrders) -> None:
    method, model, _ = setup
    stack, lessons = sites[0].workbench.stack(len(sites)), []
    for row, site in enumerate(sites):
        lessons.append(site.begin(setup, orders))
        method.before_training(model.module, lessons[-1].facts)
        stack.put(row)

    each, train = [lesson.facts for lesson in lessons], method.plan.train
    losses = stack.descend(
        lambda batch, constants: method.objective(
            model.module, batch, replace(each[0], constants=dict(constants))
        ),
        [Lane(method.batches(facts, train.epochs), facts.constants) for facts in each],
        partial(method.sgd, method.plan.learning_rate(orders.round)),
        train.batch_size,
    )

    for row, (site, lesson, loss) in enumerate(zip(sites, lessons, losses, strict=True)):
        stack.take(row)
        method.after_training(model.module, lesson.facts)
        site.ahead = site.end(setup, orders, lesson, loss)
