import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from torch.nn.functional import cross_entropy
from torchvision.transforms import functional as transforms

from tailflower_core.config.settings import Model
from tailflower_core.data.batches import Batch, augment, model_inputs, shuffled_batches
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.engine.flat import FlatModel
from tailflower_core.engine.optimisers import SGD, AdamW
from tailflower_core.engine.training import descend
from tailflower_core.metrics import classification_scores
from tailflower_core.models.backbones import Classifier, build_backbone
from tailflower_core.plan import Augmentation
from tailflower_core.randomness import seeded, torch_generator

CIFAR = Schema(classes=tuple("0123456789"), input_shape=(3, 32, 32))


def classifier(name, schema=CIFAR):
    with seeded(0):
        backbone = build_backbone(Model(name=name), schema)
        return Classifier(backbone.module, torch.nn.Linear(backbone.width, len(schema.classes)))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("linear", 30_730), ("resnet8", 78_042), ("resnet18", 11_173_962), ("resnet34", 21_282_122)],
)
def test_models_have_their_well_known_sizes(name, parameters):
    assert sum(p.numel() for p in classifier(name).parameters()) == parameters


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda m: SGD(m, 0.03, 0.5, 0.01), lambda p: torch.optim.SGD(p, 0.03, 0.5, 0, 0.01)),
        (lambda m: SGD(m, 0.03), lambda p: torch.optim.SGD(p, 0.03)),
        (lambda m: AdamW(m, 1e-3, 0.1), lambda p: torch.optim.AdamW(p, 1e-3, weight_decay=0.1)),
    ],
)
def test_training_equals_a_plain_torch_loop_that_starts_afresh_each_round(ours, theirs):
    module = classifier("cnn").double()
    reference, model = copy.deepcopy(module).train(), FlatModel(module)
    with seeded(1):
        batches = [
            Batch(torch.randn(n, 3, 32, 32).double(), torch.randint(10, (n,))) for n in (8, 8, 3)
        ]
    for _ in range(2):
        optimiser, total = theirs(reference.parameters()), 0
        for inputs, targets in batches:
            optimiser.zero_grad()
            loss = cross_entropy(reference(inputs), targets)
            loss.backward()
            optimiser.step()
            total += loss.item() * len(targets)
        mean = descend(
            module, lambda b: cross_entropy(module(b[0]), b[1]), batches, ours(module.parameters())
        )
        assert mean == pytest.approx(total / 19, rel=1e-5)
    torch.testing.assert_close(model.named(model.arrays), dict(reference.state_dict()))


@given(st.integers(0, 700), st.integers(1, 64))
def test_an_epoch_shows_every_sample_once_and_no_lone_last_one(size, batch_size):
    whole = Samples.whole(torch.arange(2.0 * size)[:, None].repeat(1, 999), torch.arange(2 * size))
    samples = whole.take(torch.arange(size) * 2)
    batches = list(
        shuffled_batches(samples, CIFAR, torch_generator(0), batch_size=batch_size, epochs=1)
    )
    assert sorted(t for batch in batches for t in batch.targets.tolist()) == list(
        range(0, 2 * size, 2)
    )
    assert all(torch.equal(batch.inputs[:, 0].long(), batch.targets) for batch in batches)
    assert all(len(batch.targets) == batch_size for batch in batches[:-1])
    assert min(size, batch_size) <= 1 or len(batches[-1].targets) > 1


def test_each_image_gets_its_own_crop_and_flip_among_those_torchvision_makes():
    image = torch.randint(1, 256, (3, 6, 7), generator=torch_generator(0), dtype=torch.uint8)
    padded = transforms.pad(image, 1)
    crops = [transforms.crop(padded, top, left, 6, 7) for top in range(3) for left in range(3)]
    possible = {
        bytes(view.flatten().tolist()) for crop in crops for view in (crop, transforms.hflip(crop))
    }
    views = augment(
        image.repeat(400, 1, 1, 1), Augmentation(padding=1, flip=True), torch_generator(1)
    )
    assert {bytes(view.flatten().tolist()) for view in views} == possible


def test_images_are_normalised_as_torchvision_does():
    mean, std = (0.4, 0.5, 0.6), (0.2, 0.3, 0.4)
    images = torch.randint(256, (2, 3, 4, 4), generator=torch_generator(0), dtype=torch.uint8)
    schema = CIFAR.model_copy(update={"pixel_mean": mean, "pixel_std": std})
    torch.testing.assert_close(
        model_inputs(images, schema), transforms.normalize(images / 255, mean, std)
    )


def test_scores_equal_scikit_learns():
    predicted, labels = torch.randint(4, (2, 200), generator=torch_generator(0))
    labels[:80] = 0
    scores = classification_scores(
        predicted, labels, 5, {"head": [0], "medium": [1, 2, 4], "tail": [4]}
    )
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert scores["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(labels, predicted)
    )
    assert scores["medium"] == pytest.approx(
        metrics.recall_score(labels, predicted, labels=[1, 2], average="macro")
    )
    assert scores["tail"] is None
    assert (
        scores["confusion"] == metrics.confusion_matrix(labels, predicted, labels=range(5)).tolist()
    )
