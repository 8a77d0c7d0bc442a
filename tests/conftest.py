import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings

from strategies.base.registry import BUILT_IN, find_method

torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CLASSIFIERS = [name for name in BUILT_IN if find_method(name).task == "classification"]


@pytest.fixture(params=CLASSIFIERS)
def strategy(request):
    """Each classification strategy's config section, with a short personalisation."""
    quick = {"personal_cycles": 1} if request.param == "fedetf" else {}
    return {"name": request.param, **quick}


@pytest.fixture(scope="session")
def assert_is_the_aggregate():
    """Holds a round's model against what its method makes of the accepted updates."""

    def work_out(strategy, before, played, sizes, multipliers=None):
        sites, expected = list(played.updates), dict(before)
        shares = {site: sizes[site] / sum(sizes[s] for s in sites) for site in sites}
        scales = dict.fromkeys(sites, 1.0)
        if strategy == "climb":
            shares = dict.fromkeys(sites, 1 / len(sites))
            mean = np.mean(list((multipliers or {"": 0}).values()))
            scales = {site: 1 + (multipliers or {}).get(site, 0) - mean for site in sites}
        if strategy in ("fednova", "auto"):  # At batch size 64 and momentum 0.5.
            steps = {site: max(1, (sizes[site] + 62) // 64) for site in sites}
            work = {site: (n - (1 - 0.5**n)) / 0.5 for site, n in steps.items()}
            scales = {site: sum(shares[s] * work[s] for s in sites) / work[site] for site in sites}
        if strategy == "auto":  # Without its server momentum.
            total = sum(shares[site] * scales[site] for site in sites)
            scales = {site: scale / total for site, scale in scales.items()}
        for name in played.updates[sites[0]]:
            start, buffer = (
                before[name].double(),
                name.rpartition(".")[2].startswith(("run", "num")),
            )
            mean = start + sum(
                shares[site] * (1 if buffer else scales[site]) * (update[name].double() - start)
                for site, update in played.updates.items()
            )
            expected[name] = (
                mean.to(before[name].dtype) if before[name].is_floating_point() else mean
            )
        return expected

    def check(strategy, before, played, sizes, multipliers=None):
        for name, expected in work_out(strategy, before, played, sizes, multipliers).items():
            found = played.model[name]
            assert found.dtype == before[name].dtype
            if found.is_floating_point():
                torch.testing.assert_close(found, expected)
            else:
                assert (found - expected).abs().max() <= 0.5 + 1e-9

    return check


@pytest.fixture(scope="session")
def shared_folder():
    """The folder with the label-distribution data sets and the authors' reference values."""
    if not (folder := os.environ.get("TAILFLOWER_REFERENCE_DIR")):
        pytest.skip("TAILFLOWER_REFERENCE_DIR is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def executable():
    return str(Path(sys.executable).with_name("tailflower"))


@pytest.fixture
def command(executable, tmp_path):
    """Runs the installed command in the test's folder, and checks its exit status."""

    def run(*arguments, status=0):
        done = subprocess.run(
            [executable, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def images():
    """Makes (inputs, labels): noisy 8x8 images in which each class has a pattern of its own."""

    def make(labels, seed=0, side=8):
        labels = np.asarray(labels, np.int64)
        patterns = np.random.default_rng(0).integers(0, 200, (100, 1, side, side))
        noise = np.random.default_rng(seed).integers(0, 56, (len(labels), 1, side, side))
        return (patterns[labels] + noise).astype(np.uint8), labels

    return make


@pytest.fixture(scope="session")
def assert_same_bits():
    def check(first, second):
        assert first.keys() == second.keys()
        assert [name for name in first if not torch.equal(first[name], second[name])] == []

    return check


@pytest.fixture(scope="session")
def stored_models():
    """The bytes of a run's global model and of its clients' personal ones."""

    def read(run):
        paths = [run / "model.safetensors", *run.glob("clients/*/personal.safetensors")]
        return {str(path.relative_to(run)): path.read_bytes() for path in paths}

    return read
