"""Models, data and local training as researchers write them. It imports nothing of Tailflower.

A folder of work holds `work.json` and `data.npz`, which `speed_work.py` writes.
"""

import json
import math
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset

RESNETS = {
    "resnet8": [(16, 1), (32, 2), (64, 2)],
    "resnet18": [(64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)],
}
TEST_BATCH = 256


def normed(inputs, outputs, size=3, stride=1):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.first, self.second = normed(inputs, outputs, 3, stride), normed(outputs, outputs)
        self.shortcut = nn.Identity() if stride == 1 else normed(inputs, outputs, 1, stride)

    def forward(self, x):
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


def build_model(work):
    def dense(inputs, outputs):
        return nn.Linear(inputs, outputs), nn.ReLU(inplace=True)

    if work.model == "mlp":
        layers, width = [nn.Flatten(), *dense(math.prod(work.shape), 256), *dense(256, 128)], 128
    elif work.model == "cnn":
        channels, *sides = work.shape
        layers = [normed(channels, 16, stride=2), nn.ReLU(inplace=True)]
        layers += [normed(16, 32, stride=2), nn.ReLU(inplace=True), nn.Flatten()]
        layers += dense(32 * math.prod(math.ceil(side / 4) for side in sides), 128)
        width = 128
    else:
        width = RESNETS[work.model][0][0]
        layers = [normed(work.shape[0], width), nn.ReLU(inplace=True)]
        for outputs, stride in RESNETS[work.model]:
            layers.append(Block(width, outputs, stride))
            width = outputs
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(width, work.classes))


class Images(Dataset):
    """Like torchvision's data sets: an array in memory, and a transform for each image."""

    def __init__(self, pixels, labels, work, augment):
        from torchvision import transforms

        steps = [transforms.RandomCrop(work.shape[1:], work.padding)] if augment else []
        steps += [transforms.RandomHorizontalFlip()] if augment and work.flip else []
        steps += [transforms.ToTensor(), transforms.Normalize(work.mean, work.std)]
        self.pixels, self.labels = pixels, labels.tolist()
        self.transform = transforms.Compose(steps)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.pixels[index])), self.labels[index]


@cache
def read_work(folder):
    return SimpleNamespace(**json.loads((Path(folder) / "work.json").read_bytes()))


def dataset(folder, part):
    work = read_work(folder)
    with np.load(Path(folder) / "data.npz") as arrays:
        inputs, labels = arrays[f"{part}_inputs"], arrays[f"{part}_labels"]
    if inputs.dtype == np.uint8:
        return Images(inputs, labels, work, augment=part == "train" and work.padding is not None)
    return TensorDataset(torch.from_numpy(inputs), torch.from_numpy(labels))


@cache
def client_datasets(folder):
    """Read once in a process. The file holds the clients' rows one client after another."""
    whole, sizes = dataset(folder, "train"), read_work(folder).sizes
    ends = np.cumsum(sizes)
    return [Subset(whole, range(end - size, end)) for size, end in zip(sizes, ends, strict=True)]


def train(model, data, work, device="cpu"):
    optimiser = torch.optim.SGD(
        model.parameters(), work.lr, momentum=work.momentum, weight_decay=work.weight_decay
    )
    loader = DataLoader(data, batch_size=work.batch_size, shuffle=True)
    model.train()
    total = 0.0
    for _ in range(work.epochs):
        for inputs, labels in loader:
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
            loss.backward()
            optimiser.step()
            total += loss.detach()
    return float(total) / (work.epochs * len(loader))


@torch.no_grad()
def accuracy(model, data, device="cpu"):
    model.eval()
    loader = DataLoader(data, batch_size=TEST_BATCH)
    hits = sum((model(x.to(device)).argmax(1) == y.to(device)).sum() for x, y in loader)
    return int(hits) / len(data)


def write_outcome(path, trained, scores):
    """`trained` adds up the sizes of the clients of every round; `scores` is by round."""
    outcome = {"trained": trained, "scored": list(scores), "accuracy": scores[max(scores)]}
    Path(path).write_text(json.dumps(outcome))
