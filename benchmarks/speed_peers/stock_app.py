"""A Flower app on the Message API with Flower's own FedAvg, in the manner of its quickstart."""

import random

import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from speed_peers import task

client_app = ClientApp()


@client_app.train()
def train(message, context):
    folder = message.content["config"]["folder"]
    work = task.read_work(folder)
    data = task.client_datasets(folder)[context.node_config["partition-id"]]
    model = task.build_model(work)
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    metrics = MetricRecord({"loss": task.train(model, data, work), "num-examples": len(data)})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


def count_samples(replies, key):
    """FedAvg goes on without a client that fails, and this shows whether one did."""
    return MetricRecord({key: sum(reply["metrics"][key] for reply in replies)})


def server_app(folder, outcome):
    app = ServerApp()

    @app.main()
    def main(grid, context):
        work, scores = task.read_work(folder), {}
        random.seed(work.seed)
        torch.manual_seed(work.seed)
        model, test = task.build_model(work), task.dataset(folder, "test")

        def score(round_, arrays):
            if round_ in work.scored:
                model.load_state_dict(arrays.to_torch_state_dict())
                scores[round_] = task.accuracy(model, test)

        strategy = FedAvg(
            fraction_train=work.cohort / len(work.sizes),
            fraction_evaluate=0.0,
            min_train_nodes=work.cohort,
            min_available_nodes=len(work.sizes),
            train_metrics_aggr_fn=count_samples,
        )
        result = strategy.start(
            grid,
            ArrayRecord(model.state_dict()),
            num_rounds=work.rounds,
            train_config=ConfigRecord({"folder": folder}),
            evaluate_fn=score,
        )
        trained = sum(line["num-examples"] for line in result.train_metrics_clientapp.values())
        task.write_outcome(outcome, trained, scores)

    return app
