import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tailflower_core.data import partition
from tailflower_core.data.imbalance import frequency_groups, kept_counts, long_tail

LONG_TAIL = torch.arange(10).repeat_interleave(
    torch.tensor(kept_counts([6000] * 10, 100, "exponential"))
)


@pytest.mark.parametrize(
    ("classes", "each", "factor", "total", "groups"),
    [
        (10, 5000, 50, 13_996, [4, 3, 3]),
        (10, 5000, 100, 12_406, [3, 3, 4]),
        (100, 500, 100, 10_847, [30, 31, 39]),
        (10, 6000, 100, 14_886, [3, 3, 4]),
    ],
)
def test_long_tails_have_the_published_sizes_and_groups(classes, each, factor, total, groups):
    counts = kept_counts([each] * classes, factor, "exponential").tolist()
    assert sum(counts) == total
    assert [len(members) for members in frequency_groups(counts).values()] == groups


def test_a_step_cuts_the_second_half():
    assert kept_counts([500] * 4, 10, "step").tolist() == [500, 500, 50, 50]


def test_unequal_classes_still_reach_the_factor_and_none_vanishes():
    assert kept_counts([900, 1000, 1000], 100, "exponential").tolist() == [900, 90, 9]
    assert kept_counts([10, 10], 100, "exponential").tolist() == [10, 1]


def test_own_data_keeps_its_largest_class_as_the_head():
    labels = torch.tensor([0] * 20 + [1] * 100)
    kept = long_tail(labels, 10, "exponential", np.random.default_rng(0), by_size=True)
    assert labels[kept].bincount().tolist() == [10, 100]


@given(st.integers(1, 1000), st.floats(-2, 3), st.integers(0, 1000))
def test_partitions_are_disjoint_and_complete(clients, exponent, seed):
    rng = np.random.default_rng(seed)
    for shards in (
        partition.dirichlet(LONG_TAIL, clients, 10**exponent, rng),
        partition.iid(len(LONG_TAIL), clients, rng),
    ):
        assert len(shards) == clients
        assert torch.equal(torch.cat(shards).sort().values, torch.arange(len(LONG_TAIL)))


@pytest.mark.parametrize("alpha", [0.01, 0.5, 1000])
def test_shares_have_the_variance_of_a_dirichlet(alpha):
    clients, labels = 5, torch.arange(400).repeat(2000)
    shards = partition.dirichlet(labels, clients, alpha, np.random.default_rng(0))
    shares = torch.stack([labels[rows].bincount(minlength=400) / 2000 for rows in shards])
    variance = (1 / clients) * (1 - 1 / clients) / (clients * alpha + 1)
    assert shares.var().item() == pytest.approx(variance, rel=0.1)


def test_holding_out_is_stratified_and_leaves_each_class_to_train_on():
    labels = torch.tensor([0] * 100 + [1] * 10 + [2] * 2 + [3])
    train, held = partition.hold_out(labels, 0.2, np.random.default_rng(0))
    assert labels[held].bincount(minlength=4).tolist() == [20, 2, 1, 0]
    assert sorted([*train.tolist(), *held.tolist()]) == list(range(len(labels)))


def test_a_local_test_set_has_the_clients_proportions():
    labels = torch.arange(3).repeat(40)
    rows = partition.local_test(
        torch.tensor([400, 100, 0]), partition.by_owner(labels, 3), np.random.default_rng(0)
    )
    assert labels[rows].bincount(minlength=3).tolist() == [40, 10, 0]
    assert len(set(rows.tolist())) == 50
