"""When a site re-labels, and the record that it keeps. The original labels are never changed."""

import csv
import io
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from client.fedrela import draw_labels, plausibility, relabel_probabilities
from client.state import History, relabel_record
from strategies.base.method import Method
from tailflower_core.data.batches import augment
from tailflower_core.data.samples import Samples
from tailflower_core.engine.inference import infer
from tailflower_core.files import write_atomically
from tailflower_core.plan import Plan
from tailflower_core.randomness import numpy_generator, torch_generator
from tailflower_core.text import spreadsheet_text


def current_labels(
    method: Method, model: nn.Module, samples: Samples, round_: int, site: str, folder: Path
) -> Samples:
    """The samples to train on: re-labeled the first time the site trains once that is due."""
    plan = method.plan
    due = plan.relabel.due_since(round_) if plan.relabel else None
    history = History(folder, "labels")
    for forgotten in history.forget_from(round_):
        relabel_record(folder, forgotten).unlink(missing_ok=True)
    if due is None:
        return samples
    if (history.newest(round_) or 0) < due:
        moves = _decide(method, model, samples, (plan.seed, round_, site))
        history.save(round_, moves)
        write_atomically(relabel_record(folder, round_), _record(moves, samples, plan, round_))
    return labels_after(samples, round_, folder)


def labels_after(samples: Samples, round_: int, folder: Path) -> Samples:
    """The samples with the labels that they had when this round ended."""
    history = History(folder, "labels")
    if (last := history.newest(round_)) is None:
        return samples
    moves = history.load(last)
    return replace(samples, targets=samples.targets.index_put((moves["index"],), moves["new"]))


def _decide(
    method: Method, model: nn.Module, samples: Samples, key: tuple[int, int, str]
) -> dict[str, Tensor]:
    plan = method.plan
    assert plan.relabel is not None
    passes, transform = 1, None
    if plan.augmentation and plan.relabel.passes > 1:
        passes = plan.relabel.passes
        transform = partial(augment, how=plan.augmentation, generator=torch_generator(*key, "view"))
    posteriors = torch.zeros(len(samples), plan.classes, dtype=torch.float64)
    for _ in range(passes):
        posteriors += infer(model.eval(), samples, plan.data, transform=transform).softmax(1)
    original, beliefs = samples.targets.numpy(), (posteriors / passes).numpy()
    chances = relabel_probabilities(beliefs, original, plan.relabel.quantile)
    composition = plan.relabel.composition
    if composition == "cautious" or (composition == "auto" and method.corrects_prior):
        chances *= plausibility(beliefs, original)
    labels = torch.from_numpy(draw_labels(chances, original, numpy_generator(*key, "relabel")))
    index = (labels != samples.targets).nonzero().flatten()
    return {
        "index": index,
        "row": samples.source_rows[index],
        "original": samples.targets[index],
        "new": labels[index],
        "probability": torch.from_numpy(chances)[index, labels[index]],
    }


def _record(moves: dict[str, Tensor], samples: Samples, plan: Plan, round_: int) -> str:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["round", "row", "name", "original", "new", "probability"])
    classes = [spreadsheet_text(name) for name in plan.data.classes]
    columns = (moves[key].tolist() for key in ("row", "original", "new", "probability"))
    for row, original, new, chance in zip(*columns, strict=True):
        name = spreadsheet_text(samples.names[row]) if samples.names is not None else ""
        table.writerow([round_, row, name, classes[original], classes[new], f"{chance:.4f}"])
    return text.getvalue()
