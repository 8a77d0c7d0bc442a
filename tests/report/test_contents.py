import base64
import csv
import io
import json
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import tailflower
from tailflower.cli.report import commands
from tailflower.report import write_report, write_site_report
from tailflower.result import Result
from tailflower_core.errors import InputError


def moves_of(run, pattern="clients/*/relabeled-*.csv"):
    texts = (path.read_text(encoding="utf-8") for path in run.glob(pattern))
    return [row for text in texts for row in csv.DictReader(io.StringIO(text))]


def test_the_verdict_comes_first_and_has_the_summarys_scores(digits_run, page):
    text, summary = page(digits_run).text, Result(digits_run).summary
    test, before = summary["test"], summary["before_relabel"]
    headline = f"right on {test['accuracy']:.1%} of the test set, and on {test['tail']:.1%} in"
    assert text.index(headline) < text.index("Round by round")
    assert f"from {before['medium']:.1%} to {test['medium']:.1%}" in text
    assert "re-labeling, round 6" in text


def test_the_confusion_matrix_and_the_sites_map_have_the_runs_counts(digits_run, page):
    rows, result = page(digits_run).rows, Result(digits_run)
    held = result.simulation["class_counts"]
    order = np.argsort(-np.sum(list(held.values()), 0), kind="stable")
    for name, counts in [*enumerate(result.test["confusion"]), *held.items()]:
        assert [str(name), *(str(counts[n] or "") for n in order)] in rows


def test_replies_that_were_left_out_are_counted_and_explained(tmp_path, play, page):
    script = [{"kind": "drop", "site": "site-2", "rounds": [2, 3]}]
    run = play(tmp_path / "run", {"faults.script": script})
    report = page(run)
    assert "2 replies were missing or refused, from site-2." in report.text
    assert ["no reply within 1800 s", "site-2", "2"] in report.rows
    sent = sum(sum(line["bytes_from"].values()) for line in Result(run).trace)
    assert "Replies used 10 2 left out" in report.text
    assert f"Sent by sites {sent / 1000:.3g} kB" in report.text

    sizes = {name: sum(row) for name, row in Result(run).simulation["class_counts"].items()}
    png = base64.b64decode(report.all("image")[-1]["href"].partition(",")[2])
    marked = np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"))[..., 3] > 0
    row = sorted(sizes, key=sizes.get, reverse=True).index("site-2")
    assert np.argwhere(marked).tolist() == [[row, 1], [row, 2]]


def test_the_simulators_record_agrees_with_the_sites_own(digits_run):
    truth, moves = Result(digits_run).simulation, moves_of(digits_run)
    moved = np.array(truth["moved"])
    counted = Counter((int(move["original"]), int(move["new"])) for move in moves)
    assert {(a, b): moved[a, b] for a, b in np.argwhere(moved).tolist()} == counted
    assert truth["share_moved"] == len(moves) / np.sum(list(truth["class_counts"].values()))


def test_the_gallery_shows_the_very_files_that_were_relabeled(image_run, page):
    images, moved = page(image_run).all("img"), {move["name"] for move in moves_of(image_run)}
    assert images
    for image in images:
        assert image["alt"] in moved
        shown = Image.open(io.BytesIO(base64.b64decode(image["src"].partition(",")[2])))
        with Image.open(image_run.parent / "photos" / image["alt"]) as original:
            assert np.array_equal(shown, original)


def test_a_report_says_when_it_holds_the_users_images(image_run, digits_run, page):
    assert "Before you pass this on: This file holds the images" in page(image_run).text
    assert "Before you pass this on" not in page(digits_run).text


def test_a_report_without_the_gallery_holds_no_sample(image_run, tmp_path, page, command):
    run = shutil.copytree(image_run, tmp_path / "copy")
    assert command("report", "copy", "--no-gallery").stdout.strip().endswith("report.html")
    assert page(run).all("img") == []
    assert "moth/" not in page(run).source
    assert "The largest moves" in page(run).text


def test_a_tables_rows_are_named_without_their_cells_or_their_folder(table_run, page):
    report = page(table_run)
    listed = {row[0] for row in report.rows if row[0].startswith("cases.csv, line")}
    assert listed
    assert listed <= {move["name"].rpartition("/")[2] for move in moves_of(table_run)}
    assert "4321" not in report.source + (table_run / "gallery.json").read_text()
    assert str(table_run.parent) not in report.source


def test_a_deployed_servers_report_has_nothing_from_the_sites_labels(tmp_path, play, page):
    run = play(tmp_path / "run", {"relabel.round": 3}, deployed=True)
    text = page(run).text
    assert not {"simulation.json", "gallery.json"} & {path.name for path in run.iterdir()}
    assert moves_of(run)
    for absent in ("Who holds", "Trained on", "Re-labeled samples", "largest moves", "Tail recall"):
        assert absent not in text
    assert "Deployment" in text
    assert "Confusion matrix" in text


def test_without_a_test_set_the_scores_are_the_sites_mean(tmp_path, play, page):
    run = play(tmp_path / "run", deployed=True, test_set=False)
    text, each = page(run).text, Result(run).summary["sites"]["each"]
    mean = np.mean([scores["global"]["accuracy"] for scores in each.values()])
    assert f"right on {mean:.1%} of the sites' held-out data" in text
    assert "The server has no test set" in text
    assert "Confusion matrix" not in text


def test_a_sites_report_has_its_own_classes_moves_and_messages(table_run, tmp_path, page):
    # As in a kit: the site's home has the list of what it sent, and a folder for the experiment.
    folder = shutil.copytree(table_run / "clients" / "Leeds", tmp_path / "kit" / "home" / "0a1b")
    (folder / "sent.jsonl").rename(folder.parent / "sent.jsonl")
    (folder / "report.html").unlink(missing_ok=True)
    assert CliRunner().invoke(commands, [str(tmp_path / "kit")]).exit_code == 0
    report, scores = page(folder), json.loads((folder / "scores.json").read_bytes())
    assert f"right on {scores['global']['accuracy']:.1%} of this site's" in report.text
    assert f"trained with {len(moves_of(folder, 'relabeled-*'))} of its labels moved" in report.text
    benign = scores["class_counts"][scores["classes"].index("benign")]
    assert ["benign", "head", str(benign)] in [row[:3] for row in report.rows]
    assert ["metrics/loss", "one value", "6"] in report.rows


def test_a_label_distribution_run_is_held_against_a_constant_answer(distribution_run, page):
    report, result = page(distribution_run), Result(distribution_run)
    test, plain = result.test, result.simulation["baseline"]
    assert f"matches {test['intersection']:.1%} of a row's true distribution" in report.text
    assert "better on 7 of 7 measures" in report.text
    assert [f"{test['kl']:.4f}", f"{plain['kl']:.4f}"] in [row[-2:] for row in report.rows]
    assert "Who holds which label" in report.text
    awe = [f"{test[key][2]:.4f}" for key in ("degree_error", "true_degree", "predicted_degree")]
    assert ["<i>awe", *awe] in report.rows


def test_sites_that_train_alone_are_reported_site_by_site(distribution_config, tmp_path, page):
    alone = {"strategy.mode": "local", "strategy.epochs": 2}
    result = tailflower.simulate(distribution_config, tmp_path / "run", changes=alone, quiet=True)
    report = page(result.folder)
    for name, scores in result.summary["sites"]["each"].items():
        samples = sum(result.simulation["class_counts"][name])
        assert [name, str(samples), f"{scores['personal']['chebyshev']:.4f}"] in report.rows
    assert "Round by round" not in report.text
    site = write_site_report(result.folder / "clients" / "site-1").parent
    assert "This site's own model matches" in page(site).text


@pytest.mark.parametrize("holdout", [0.2, 0])
def test_an_estimators_folder_gets_a_report(distribution_table, tmp_path, page, holdout):
    from ildl_local import make_estimator
    from tailflower.ldl.reading import Columns
    from tailflower.ldl.training import train

    columns, out = Columns(label=("joy", "fear", "<i>awe")), tmp_path / "fit"
    settings = {"columns": columns, "test": None, "holdout": holdout, "seed": 0}
    train(tmp_path / distribution_table, out, make_estimator("sa-bfgs"), **settings)
    text, test = page(write_report(out).parent).text, Result(out).test
    assert (f"matches {test['intersection']:.1%}" if holdout else "has no scores") in text
    assert ("Predicted degree against label size" in text) == bool(holdout)


def test_a_thousand_classes_clients_and_rounds_make_a_small_file(enlarged, page):
    report = page(enlarged(1000, 1000, 1000))
    assert len(report.source.encode()) < 400_000
    assert "Replies used 19,000 1,000 left out" in report.text
    assert "of 1,000 in all" in report.text


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no run"):
        CliRunner().invoke(commands, [str(tmp_path)], catch_exceptions=False)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["run.json", "summary.json", "simulation.json", "gallery.json"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 1', "is damaged"),
        ('{"version": 1}', "is damaged"),
        ('{"version": 9}', "later"),
    ],
)
def test_a_damaged_file_is_named_and_the_report_kept(digits_run, tmp_path, name, content, message):
    run = shutil.copytree(digits_run, tmp_path / "run", ignore=shutil.ignore_patterns("clients"))
    (run / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        write_report(run)
    assert (run / "report.html").read_bytes() == (digits_run / "report.html").read_bytes()


def test_a_schema_in_the_config_stays_out_of_the_report(table_run, tmp_path, page):
    run = shutil.copytree(table_run, tmp_path / "run")
    record = json.loads((run / "run.json").read_bytes())
    record["config"]["data"]["schema"] = record["data"]
    (run / "run.json").write_text(json.dumps(record))
    text = page(write_report(run).parent).text
    assert "label: diagnosis" in text
    assert f"{record['data']['columns'][0]['scale']}"[:8] not in text
