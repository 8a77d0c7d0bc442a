"""The figures of a comparison, in each form."""

from pathlib import Path

import numpy as np
import pytest

import tailflower
from tailflower.comparison.forms import show, write_forms
from tailflower.comparison.outcomes import Outcome
from tailflower.comparison.results import ArmResult, Comparison

EXAMPLES = Path(__file__).parents[2] / "examples"


def written(folder, accuracies):
    """A comparison with these accuracies by arm and seed; None is a run that failed."""
    arms = []
    for name, values in accuracies.items():
        outcomes = {
            seed: Outcome(figures={"accuracy": value})
            if value
            else Outcome(failure=f"{name} broke")
            for seed, value in enumerate(values)
        }
        folders = dict.fromkeys(outcomes, folder / "runs")
        arms.append(ArmResult(name, {"model": name}, outcomes, folders, arms[0] if arms else None))
    comparison = Comparison(folder, "classification", list(outcomes), arms)
    write_forms(comparison)
    return comparison


def texts(folder):
    return [(folder / name).read_text() for name in ("tables.md", "tables.tex", "report.html")]


def test_figures_are_those_of_the_runs_and_pairs_stay_within_a_partition(compare, tmp_path, rows):
    vary = ["strategy=fedavg,fedloge", "partition.alpha=0.5,5"]
    compare(tmp_path, vary=vary, seeds=[0, 1], changes=["train.rounds=2"])
    runs, arms = rows(tmp_path / "runs.csv"), rows(tmp_path / "tables.csv")
    assert [arm["against"] for arm in arms] == [
        "",
        "strategy=fedavg partition.alpha=0.5",
        "",
        "strategy=fedavg partition.alpha=5",
    ]
    for score in ("accuracy", "balanced_accuracy", "head", "medium", "tail"):
        true = [tailflower.Result(tmp_path / run["folder"]).test[score] for run in runs]
        assert [float(run[score]) for run in runs] == true
        true = np.reshape(true, (4, 2))
        for rows_, name, values in (
            (arms, score, true),
            (arms[1::2], f"{score}_difference", true[1::2] - true[::2]),
        ):
            found = [[float(row[f"{name}_{x}"]) for row in rows_] for x in ("mean", "deviation")]
            assert np.allclose(found, [values.mean(1), values.std(1, ddof=1)])


def test_a_failed_run_is_in_no_mean_and_no_pair_and_every_form_says_so(tmp_path, rows):
    written(tmp_path, {"a": [0.5, 0.6, 0.7], "b": [0.4, None, 0.5], "c": [None] * 3})
    markdown, latex, page = texts(tmp_path)
    for text in (markdown, page):
        for part in ("60.0 ± 10.0", "45.0 ± 7.1 (n=2)", "-15.0 ± 7.1 (n=2)", "seed 1: b broke"):
            assert part in text
    assert r"b & $-$15.0 $\pm$ 7.1 (n=2) &" in latex
    assert "c & failed &" in latex
    assert all("4 of 9 runs failed" in text for text in texts(tmp_path))
    counts = [(row["failed"], row["accuracy_n"]) for row in rows(tmp_path / "tables.csv")]
    assert counts == [("0", "3"), ("1", "2"), ("3", "0")]


def test_one_seed_has_no_deviation(tmp_path, rows):
    written(tmp_path, {"a": [0.5], "b": [0.6]})
    assert not any("±" in text or r"\pm" in text for text in texts(tmp_path))
    row = rows(tmp_path / "tables.csv")[1]
    assert row["accuracy_deviation"] == row["accuracy_difference_deviation"] == ""
    assert float(row["accuracy_difference_mean"]) == pytest.approx(0.1)


def test_users_text_stays_text(tmp_path, rows, capsys):
    name = "=1|<b>[red]\\input{x}_%&\x1b\n"
    show(written(tmp_path, {"a": [0.5, 0.6], name: [0.6, None]}))
    markdown, latex, page = texts(tmp_path)
    assert r"| =1\|\<b\>\[red\]\\input{x}\_%\&" in markdown
    assert (
        r"=1\textbar{}\textless{}b\textgreater{}{[}red{]}\textbackslash{}input\{x\}\_\%\&" in latex
    )
    assert "=1|&lt;b&gt;[red]" in page
    assert "<b>" not in page
    assert rows(tmp_path / "tables.csv")[1]["model"] == f"'{name}"
    assert rows(tmp_path / "runs.csv")[3]["failure"] == f"'{name} broke"
    shown = capsys.readouterr().out
    assert "<b>[red]" in shown
    assert "\x1b" not in shown + markdown + latex + page


def test_label_distributions_are_compared_by_chebyshev_and_kl(tmp_path):
    changes = ["train.rounds=1", "train.epochs=1", "partition.clients=2", "workers=1"]
    config, vary = EXAMPLES / "ratings-federated.yaml", ["train.lr=0.001,0.01"]
    arm = tailflower.compare(config, tmp_path, vary=vary, changes=changes, quiet=True).arms[1]
    test, markdown = tailflower.Result(arm.folders[0]).test, texts(tmp_path)[0]
    assert f"| 0.01 | {test['chebyshev']:.4f} | {test['kl']:.4f} |" in " ".join(markdown.split())
    assert "labels moved" not in markdown


def test_the_last_key_is_compared_within_each_of_the_others(compare, tmp_path):
    vary = ["strategy=fedavg,auto", "relabel={round: 2, quantile: 0},{round: 2, quantile: 0.2}"]
    comparison = compare(tmp_path, vary=vary, changes=["train.rounds=2"])
    scores = [tailflower.Result(arm.folders[0]).test["accuracy"] for arm in comparison.arms]
    gains = [arm.difference("accuracy").mean for arm in comparison.within_last_key().arms]
    assert gains == [None, scores[1] - scores[0], None, scores[3] - scores[2]]
    for text in texts(tmp_path):
        assert "Differences by the last key" in text
