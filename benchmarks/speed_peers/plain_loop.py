"""FedAvg as a plain PyTorch loop: python -m speed_peers.plain_loop WORK OUTCOME"""

import copy
import random
import sys
import time

import torch
from speed_peers import task


def run(folder, device="cpu"):
    """Returns the samples trained on, the accuracy by round, and each round's seconds."""
    work = task.read_work(folder)
    random.seed(work.seed)
    torch.manual_seed(work.seed)
    clients, test = task.client_datasets(folder), task.dataset(folder, "test")
    model = task.build_model(work).to(device)
    trained, scores, seconds = 0, {}, []
    for round_ in range(1, work.rounds + 1):
        started = time.perf_counter()
        cohort = random.sample(clients, work.cohort)
        samples = sum(map(len, cohort))
        mean = dict.fromkeys(model.state_dict(), 0.0)
        for client in cohort:
            local = copy.deepcopy(model)
            task.train(local, client, work, device)
            for name, value in local.state_dict().items():
                mean[name] += value * (len(client) / samples)
        model.load_state_dict(mean)
        trained += samples
        if round_ in work.scored:
            scores[round_] = task.accuracy(model, test, device)
        seconds.append(time.perf_counter() - started)
    return trained, scores, seconds


if __name__ == "__main__":
    task.write_outcome(sys.argv[2], *run(sys.argv[1])[:2])
