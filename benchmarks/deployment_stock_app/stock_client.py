"""The least that a torch ClientApp does: it builds no model and reads no data."""

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    state = message.content.array_records["arrays"].to_torch_state_dict()
    # As after training, each client's weights differ.
    step = 1e-6 * (1 + context.node_id % 1000)
    weights = ArrayRecord({name: torch.add(tensor, step) for name, tensor in state.items()})
    metrics = MetricRecord({"num-examples": 1, "loss": 0.0})
    return Message(RecordDict({"arrays": weights, "metrics": metrics}), reply_to=message)
