"""RDA's feature and label representations in two dimensions, as in the paper's figure 3."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from ildl_local import RDA
from tailflower.ldl.trials import DataSet
from tailflower_core.files import write_atomically
from tailflower_core.text import printable

_MOST_ROWS = 250
_KINDS = (("from features", "#2a6fbb", "o"), ("from degrees", "#e08214", "^"))


def plot_representations(path: Path, rda: RDA, data: DataSet) -> None:
    """One t-SNE of the first split's rows, so that the two panels share their axes."""
    random = np.random.default_rng(0)
    parts = [random.permutation(rows)[:_MOST_ROWS] for rows in data.splits[0]]
    rows = data.rows.take(np.concatenate(parts))
    points = np.concatenate(rda.representations(rows.features, rows.degrees))
    embedding = TSNE(
        perplexity=min(30, len(points) - 1), max_iter=500, init="random", random_state=0
    )
    placed = embedding.fit_transform(points).reshape(2, len(rows), 2)

    figure = Figure(figsize=(9, 4.6), layout="constrained")
    figure.suptitle(f"RDA's representations of {printable(data.name)} (t-SNE)", parse_math=False)
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    halves = np.split(placed, [len(parts[0])], axis=1)
    for panel, title, half in zip(panels, ("Training rows", "Test rows"), halves, strict=True):
        for side, (label, colour, marker) in zip(half, _KINDS, strict=True):
            panel.scatter(*side.T, s=14, color=colour, marker=marker, alpha=0.7, lw=0, label=label)
        panel.set(title=title, xticks=[], yticks=[])
    figure.legend(handles=list(panels[0].collections), loc="outside lower center", ncols=2)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    write_atomically(path, image.getvalue())
