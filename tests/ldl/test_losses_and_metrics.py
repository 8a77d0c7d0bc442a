import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial import distance
from scipy.special import softmax

from ildl_local import distribution_metrics
from ildl_local.losses import LOSSES
from tailflower_core.errors import InputError

AUTHORS = json.loads(Path(__file__).with_name("ldl.json").read_text())
LOGITS, DEGREES, TOTALS = (
    torch.tensor(AUTHORS[key]) for key in ("logits", "distributions", "degree_totals")
)


@pytest.mark.parametrize("name", ["ofr-fl", "ofr-db"])
def test_reshaped_losses_match_the_authors_program(name):
    expected = AUTHORS[name.replace("-", "_")]
    assert LOSSES[name](LOGITS, DEGREES, TOTALS).item() == pytest.approx(expected, abs=1e-6)


def test_class_balanced_loss_follows_the_papers_equation():
    # Equal logits give p = 1/2; the first label's total of 2 weighs it by 0.1 / (1 - 0.81).
    loss = LOSSES["ofr-cb"](torch.zeros(1, 2), torch.tensor([[1.0, 0]]), torch.tensor([2.0, 7]))
    assert loss.item() == pytest.approx(0.1 / 0.19 * 0.5**2 * np.log(2) / 2)


def test_kl_loss_is_the_kl_metric():
    expected = AUTHORS["metrics_of_softmax"]["kld"]
    assert LOSSES["kl"](LOGITS, DEGREES, TOTALS).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("totals", [[6.0, 0, 0, 0], [6.0, 1e-30, 0, 1e-9]])
def test_losses_stay_finite_at_a_site_with_one_label(name, totals):
    logits = (100 * LOGITS).requires_grad_()
    loss = LOSSES[name](logits, torch.eye(4)[[0] * 6], torch.tensor(totals))
    loss.backward()
    assert loss.isfinite()
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize("name", LOSSES)
def test_losses_can_be_batched_over_clients(name):
    totals = torch.stack([TOTALS, TOTALS.flip(0)])
    batched = torch.vmap(LOSSES[name].__call__, (None, None, 0))(LOGITS, DEGREES, totals)
    assert torch.allclose(batched, torch.stack([LOSSES[name](LOGITS, DEGREES, t) for t in totals]))


def test_metrics_match_the_authors_program():
    expected = {key.replace("kld", "kl"): v for key, v in AUTHORS["metrics_of_softmax"].items()}
    found = distribution_metrics(AUTHORS["distributions"], softmax(AUTHORS["logits"], axis=1))
    assert found == pytest.approx(expected, abs=1e-8)


def test_head_and_tail_distances_cover_their_own_labels():
    true, predicted = [0.7, 0.2, 0.1], [0.4, 0.3, 0.3]
    found = distribution_metrics([true], [predicted], head=[True, False, False])
    assert found["euclidean_head"] == pytest.approx(0.3)
    assert found["euclidean_tail"] == pytest.approx(distance.euclidean(true[1:], predicted[1:]))
    assert "euclidean_head" not in distribution_metrics([true], [predicted], head=[False] * 3)


def test_metrics_refuse_arrays_that_would_broadcast():
    with pytest.raises(InputError, match="same rows"):
        distribution_metrics([[0.5, 0.5], [1, 0]], [[0.5, 0.5]])


def test_what_a_federation_needs_loads_without_scikit_learn():
    code = "import sys, ildl_local.losses, ildl_local.rda_network, ildl_local.metrics; "
    code += "print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
