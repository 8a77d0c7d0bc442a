import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import yaml
from scipy.io import savemat
from scipy.stats import ttest_rel

from ildl_local import distribution_metrics, load_estimator
from tailflower.cli import main
from tailflower.ldl.search import choose
from tailflower.ldl.trials import Outcome
from tailflower_core.data.own_data import stream_inputs
from tailflower_core.data.schema import Schema

QUICK = ["--set", "epochs=5", "--set", "hidden=8"]
LABELS = ["--label", "bad,fair,good,great"]


@pytest.fixture
def ldl(monkeypatch, capsys, tmp_path):
    """Run a command in a folder of its own; return its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("gc.freeze", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tailflower", "ldl", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def files(ratings, tmp_path):
    features, degrees = ratings
    savemat(tmp_path / "all.mat", {"features": features[:200], "labels": degrees[:200]})
    np.savez(
        tmp_path / "parts.npz",
        train_feature=features[:80],
        train_labels=degrees[:80],
        test_feature=features[80:130],
        test_labels=degrees[80:130],
    )
    votes = np.random.default_rng(0).multinomial(30, degrees[:60])
    lines = [
        f"{x[0]},{x[1]},{'drama' if x[2] > 0 else 'comedy'},{','.join(map(str, row))}\n"
        for x, row in zip(features, votes, strict=False)
    ]
    (tmp_path / "votes.csv").write_text(
        "budget,length,genre,bad,fair,good,great\n" + "".join(lines)
    )


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_the_saved_model_gives_the_reported_scores(ldl, tmp_path, ratings):
    status, printed = ldl("train", "parts.npz", "--out", "run")
    assert status == 0
    assert "Population: assumed to be like the training rows" in printed
    estimator = load_estimator(tmp_path / "run" / "model.safetensors")
    (chunk,) = stream_inputs("parts.npz", Schema.model_validate(estimator.facts_["schema"]))
    scores = distribution_metrics(ratings[1][80:130], estimator.predict(chunk.inputs.numpy()))
    found = summary(tmp_path / "run")
    assert found["test"]["kl"] == pytest.approx(scores["kl"], abs=1e-6)
    assert found["test"]["kl"] < found["constants"]["uniform"]["kl"] / 2
    assert (tmp_path / "run" / "report.html").exists()
    config = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())
    assert config["method"]["name"] == "auto"


def test_vote_counts_in_a_table_are_normalised_with_a_line_saying_so(ldl, tmp_path):
    status, printed = ldl("train", "votes.csv", *LABELS, "--population", "1,1,1,5", "--out", "run")
    assert status == 0
    assert "vote counts" in printed
    found = summary(tmp_path / "run")
    assert (found["train_rows"], found["test_rows"], found["scored_on"]) == (60, 12, "holdout")
    assert found["population"]["mean"] == {
        "bad": 0.125,
        "fair": 0.125,
        "good": 0.125,
        "great": 0.625,
    }
    assert "share the training rows' skew" in printed


def test_held_out_rows_are_scored_by_a_model_that_never_saw_them(ldl, tmp_path):
    random = np.random.default_rng(0)
    np.savez("noise.npz", x=random.normal(size=(40, 80)), y=random.dirichlet([1] * 3, 40))
    assert ldl("train", "noise.npz", "--method", "sa-bfgs", "--out", "held")[0] == 0
    ldl("train", "noise.npz", "--method", "sa-bfgs", "--test", "noise.npz", "--out", "seen")
    assert (
        summary(tmp_path / "seen")["test"]["kl"] < 0.01 < summary(tmp_path / "held")["test"]["kl"]
    )
    models = [(tmp_path / run / "model.safetensors").read_bytes() for run in ("held", "seen")]
    assert models[0] == models[1]


@pytest.mark.parametrize("command", ["train", "benchmark"])
@pytest.mark.parametrize(
    ("votes", "cause"), [("0,0,0,0", "zero"), ("3,-1,2,2", "negative"), ("3,,2,2", "missing")]
)
def test_a_bad_row_is_refused_by_its_number(ldl, tmp_path, command, votes, cause):
    with (tmp_path / "votes.csv").open("a") as file:
        file.write(f"0.5,0.5,drama,{votes}\n")
    status, printed = ldl(command, "votes.csv", *LABELS, "--out", "run")
    assert status == 2
    assert "62" in printed
    assert cause in printed
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("command", ["train", "benchmark"])
def test_a_folder_that_holds_anything_is_left_alone(ldl, tmp_path, command):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "summary.json").write_text("mine")
    status, printed = ldl(command, "all.mat", "--out", "run")
    assert (status, "not an empty folder" in printed) == (2, True)
    assert [path.read_text() for path in (tmp_path / "run").iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train votes.csv", "--label"),
        ("train absent.mat", "no such file"),
        ("train all.mat --method rad", 'Did you mean "rda"'),
        ("train all.mat --method rda --set epoch=3", 'Did you mean "epochs"'),
        ("train all.mat --method rda --set lr=-1e-3", "greater than 0"),
        ("train all.mat --method rda --population balanced", "the method auto"),
        ("train all.mat --population 1,2", "each of the 4 labels"),
        ("train all.mat --population balance", 'Did you mean "balanced"'),
        ("train all.mat --holdout 1", "below 1"),
        ("benchmark all.mat --rule movies", 'Did you mean "movie"'),
        ("benchmark all.mat --rule scut-fbp", "from 0 to 3"),
        ("benchmark all.mat --rule none --imbalance 5", "Give one"),
        ("benchmark all.mat --imbalance 0.5", "1 or more"),
        ("benchmark all.mat --folds 500", "cannot make 500 folds"),
        ("benchmark all.mat --methods auto --search", "Add rda"),
        ("benchmark all.mat --search --set validation_rows=0", "validation rows"),
    ],
)
def test_wrong_input_is_explained_and_leaves_nothing(ldl, tmp_path, arguments, message):
    status, printed = ldl(*arguments.split(), "--out", "run")
    assert status == 2
    assert message in printed
    assert not (tmp_path / "run").exists()


def test_benchmark_tables_follow_from_its_scores(ldl, tmp_path):
    arguments = ["all.mat", "parts.npz", "--imbalance", "4", "--methods", "rda,sa-bfgs", *QUICK]
    assert ldl("benchmark", *arguments, "--workers", "1", "--no-plot", "--out", "run")[0] == 0
    run = tmp_path / "run"

    def values(data, method, metric):
        rows = table(run / "scores.csv")
        return [float(r[metric]) for r in rows if (r["data"], r["method"]) == (data, method)]

    assert len(set(values("all", "rda", "kl"))) == len(set(values("parts", "rda", "kl"))) == 10
    cells = table(run / "tables.csv")
    for cell in cells:
        scores = values(cell["data"], cell["method"], cell["metric"])
        assert float(cell["mean"]) == pytest.approx(np.mean(scores))
        assert float(cell["deviation"]) == pytest.approx(np.std(scores, ddof=1))
    tests = [row for row in table(run / "t-tests.csv") if row["data"] == "all"]
    for row in tests:
        pair = [values("all", row[side], row["metric"]) for side in ("method", "against")]
        assert float(row["p"]) == pytest.approx(ttest_rel(*pair).pvalue)
    assert {row["method_is"] for row in tests if row["method"] == "sa-bfgs"} == {"better"}
    best = next(row for row in table(run / "ranks.csv") if row["method"] == "sa-bfgs")
    assert (best["kl"], best["cosine"]) == ("1.0", "1.0")
    scores = values("all", "sa-bfgs", "kl")
    bold = f"**{np.mean(scores):.4f} ± {np.std(scores, ddof=1):.4f}** ◦"
    assert bold in (run / "tables.md").read_text(encoding="utf-8")


def test_search_and_plot_run_and_workers_change_nothing(ldl, tmp_path):
    arguments = ["benchmark", "parts.npz", "--methods", "rda", "--folds", "2", *QUICK]
    arguments += ["--search", "--lambdas", "0.001,0.5"]
    assert ldl(*arguments, "--workers", "1", "--no-plot", "--out", "one")[0] == 0
    command = [sys.executable, "-m", "tailflower", "ldl", *arguments, "--workers", "2"]
    subprocess.run([*command, "--out", "two"], check=True, capture_output=True)
    for name in ("tables.csv", "lambdas.csv"):
        assert table(tmp_path / "one" / name) == table(tmp_path / "two" / name)
    assert (tmp_path / "two" / "representations-parts.png").read_bytes().startswith(b"\x89PNG")

    triples = table(tmp_path / "one" / "lambdas.csv")
    assert len(triples) == 8
    assert sum(int(row["times_chosen"]) for row in triples) == 2
    assert "rda-searched" in {row["method"] for row in table(tmp_path / "one" / "ranks.csv")}


def test_search_ignores_test_scores():
    tried = {
        "good on test": [Outcome({"kl": 0.1}, 0, 0.5, None), Outcome({"kl": 0.1}, 0, 0.2, None)],
        "bad on test": [Outcome({"kl": 0.9}, 0, 0.4, None), Outcome({"kl": 0.9}, 0, 0.3, None)],
    }
    assert choose(tried) == ["bad on test", "good on test"]


def test_a_files_name_stays_text_in_tables(ldl, tmp_path):
    (tmp_path / "all.mat").rename("=a|<b>.mat")
    assert (
        ldl("benchmark", "=a|<b>.mat", "--methods", "uniform", "--workers", "1", "--out", "run")[0]
        == 0
    )
    assert table(tmp_path / "run" / "scores.csv")[0]["data"] == "'=a|<b>"
    assert r"=a\|\<b\>" in (tmp_path / "run" / "tables.md").read_text(encoding="utf-8")
