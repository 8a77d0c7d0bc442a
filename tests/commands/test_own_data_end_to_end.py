"""From users' files, through a run, to predictions."""

import csv
import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_digits

import tailflower
from tailflower import InputError
from tailflower.serving.onnx_export import export_onnx
from tailflower.serving.predictions import write_predictions

CLASSES = ["<script>", "=1+1"]


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write(path, rows, columns, **options):
    encoding = options.pop("encoding", "utf-8")
    with path.open("w", newline="", encoding=encoding) as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore", **options)
        table.writeheader()
        table.writerows(rows)


@pytest.fixture(scope="module")
def clinics(tmp_path_factory):
    """Three sites' tables, each saved in its own way, and a table of new rows."""
    folder, cancer = tmp_path_factory.mktemp("clinics"), load_breast_cancer()
    features = cancer.feature_names[:8].tolist()
    rows = [
        dict(zip(features, values, strict=False))
        | {"patient_id": f"P{n:04d}", "scanner": "AB"[n % 2], "diagnosis": CLASSES[label]}
        for n, (values, label) in enumerate(zip(cancer.data, cancer.target, strict=True))
    ]
    columns = list(rows[0])
    (folder / "sites").mkdir()
    write(folder / "sites/north.csv", rows[0::4], columns)
    write(
        folder / "sites/south.csv", rows[1::4], columns[::-1], delimiter=";", encoding="utf-8-sig"
    )
    write(folder / "sites/west.csv", rows[2::4], columns, delimiter="\t", encoding="utf-16")
    write(folder / "new.csv", rows[3::4], columns)
    write(folder / "unlabelled.csv", rows[3::4], columns[-2::-1])
    config = {"data": {"source": folder / "sites", "label": "diagnosis"}, "train": {"rounds": 15}}
    tailflower.simulate(config | {"workers": 1}, folder / "run", quiet=True)
    return folder


def test_tables_go_through_inspect_predict_and_evaluate(command, clinics, tmp_path):
    shown = command(
        "inspect", clinics / "sites", "--label", "diagnosis", "--schema", "s.yaml"
    ).stdout
    assert [word for word in ("north", "south", "west", *CLASSES) if word not in shown] == []
    assert "identifier, not a feature" in shown
    assert "mean radius" in (tmp_path / "s.yaml").read_text()

    command("predict", clinics / "run", clinics / "unlabelled.csv", "--out", "out.csv")
    predicted, truth = read(tmp_path / "out.csv"), read(clinics / "new.csv")
    assert list(predicted[0]) == ["patient_id", "prediction", "<script>", "'=1+1"]
    assert [row["patient_id"] for row in predicted] == [row["patient_id"] for row in truth]
    assert {row["prediction"] for row in predicted} == {"<script>", "'=1+1"}
    hits = [
        p["prediction"].lstrip("'") == t["diagnosis"] for p, t in zip(predicted, truth, strict=True)
    ]
    assert np.mean(hits) > 0.85
    scores = json.loads(command("evaluate", clinics / "run", clinics / "new.csv", "--json").stdout)
    assert scores["accuracy"] == pytest.approx(np.mean(hits))


def test_python_predicts_from_a_file_or_from_columns_with_any_sites_model(clinics):
    model, rows = tailflower.load(clinics / "run"), read(clinics / "unlabelled.csv")
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    from_file = model.predict_proba(clinics / "unlabelled.csv")
    np.testing.assert_allclose(model.predict_proba(columns), from_file, atol=1e-6)
    assert model.predict(columns).tolist() == [model.classes[c] for c in from_file.argmax(1)]
    np.testing.assert_allclose(model.predict_proba(rows), from_file, atol=1e-6)
    personal = tailflower.load(clinics / "run", site="north").predict_proba(columns)
    assert not np.allclose(personal, from_file)
    with pytest.raises(InputError, match='Did you mean "north"'):
        tailflower.load(clinics / "run", site="nort")


def test_predictions_replace_only_earlier_predictions(clinics, tmp_path):
    model, before = tailflower.load(clinics / "run"), (clinics / "new.csv").read_bytes()
    for _ in range(2):
        assert write_predictions(model, clinics / "unlabelled.csv", tmp_path / "out.csv") == 142
    with pytest.raises(InputError, match="something other than predictions"):
        write_predictions(model, clinics / "unlabelled.csv", clinics / "new.csv")
    assert (clinics / "new.csv").read_bytes() == before


def test_scaling_is_fitted_on_the_training_rows_alone(clinics, tmp_path):
    rows = read(clinics / "new.csv")
    write(tmp_path / "test.csv", [row | {"mean radius": 1e6} for row in rows], list(rows[0]))
    data = {"source": clinics / "new.csv", "test": tmp_path / "test.csv", "label": "diagnosis"}
    config = {"data": data, "partition": {"by": "scanner"}, "train": {"rounds": 1}, "workers": 1}
    result = tailflower.simulate(config, tmp_path / "run", quiet=True)
    columns = {column.name: column for column in tailflower.load(result.folder).schema.columns}
    radii = [float(row["mean radius"]) for row in rows]
    assert min(radii) < columns["mean radius"].centre < max(radii)
    assert not {"scanner", "patient_id"} & columns.keys()


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, digits = tmp_path_factory.mktemp("photos"), load_digits(n_class=3)
    for n, (pixels, label) in enumerate(zip(digits.images[:240], digits.target, strict=False)):
        path = folder / "images" / ("test" if n >= 180 else "train") / f"digit {label}" / f"{n}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels * 15).astype(np.uint8)).save(path)
    (folder / "images/train/.DS_Store").write_bytes(b"\0")
    return folder


def train_on(photos, out, **sections):
    config = {"data": {"source": photos / "images"}, "partition": {"clients": 2}, "workers": 1}
    return tailflower.simulate(config | {"train": {"rounds": 8}} | sections, out, quiet=True)


def test_an_image_folder_trains_and_predicts_as_the_run_scored(photos, tmp_path):
    result = train_on(photos, tmp_path / "run", relabel={"round": 7})
    model = tailflower.load(result.folder)
    assert result.test["accuracy"] > 0.8
    assert model.evaluate(photos / "images") == result.test
    with pytest.raises(InputError, match=r"image\[None\]"):
        model.predict(np.zeros((8, 8, 3), np.uint8))
    assert len(model.predict(np.zeros((1, 8, 8, 3), np.uint8))) == 1
    write_predictions(model, photos / "images/test", tmp_path / "out.csv")
    rows = read(tmp_path / "out.csv")
    hits = [next(iter(row.values())).startswith(row["prediction"]) for row in rows]
    assert np.mean(hits) == pytest.approx(result.test["accuracy"])


@pytest.mark.parametrize(
    ("kind", "site"), [("images", None), ("images", "site-1"), ("table", None)]
)
def test_an_exported_model_gives_torchs_probabilities(photos, clinics, tmp_path, kind, site):
    run, data = clinics / "run", clinics / "unlabelled.csv"
    if kind == "images":
        run, data = train_on(photos, tmp_path / "run").folder, photos / "images/test"
    export_onnx(tailflower.load(run, site), tmp_path / "model.onnx")
    model, session = (
        tailflower.load(run, site),
        onnxruntime.InferenceSession(tmp_path / "model.onnx"),
    )
    [probabilities] = session.run(None, {"inputs": model.encode(data)})
    np.testing.assert_allclose(probabilities, model.predict_proba(data), atol=1e-5)
    stored = json.loads(session.get_modelmeta().custom_metadata_map["schema"])
    assert tuple(stored["classes"]) == model.classes


@pytest.fixture
def hub(monkeypatch):
    """Stands in for the download of pretrained weights, and counts the images that they see."""
    import timm

    from tailflower_core.randomness import seeded

    create, seen = timm.create_model, []

    def create_model(name, pretrained, **options):
        if not pretrained:
            return create(name, False, **options)
        with seeded("pretrained"):
            return create(name, False, **options)

    forward = timm.models.ResNet.forward
    monkeypatch.setattr(timm, "create_model", create_model)
    monkeypatch.setattr(
        timm.models.ResNet, "forward", lambda m, x: seen.append(len(x)) or forward(m, x)
    )
    return seen


def test_a_frozen_backbone_runs_once_and_is_never_sent(photos, tmp_path, hub):
    model = {"name": "timm:test_resnet", "frozen": True, "input_size": 32}
    result = train_on(photos, tmp_path / "run", model=model, strategy="fedavg")
    held_out = sum(
        sum(map(sum, json.loads(path.read_text())["global"]["confusion"]))
        for path in result.folder.glob("clients/*/scores.json")
    )
    assert sum(hub) == 240 + held_out
    assert max(line["bytes_to_each"] for line in result.trace) < 10_000
    hub.clear()
    longer = tailflower.simulate(out=result.folder, resume=True, changes={"train.rounds": 9})
    assert hub == []
    assert tailflower.load(result.folder).evaluate(photos / "images") == longer.test
    assert export_onnx(tailflower.load(result.folder), tmp_path / "model.onnx") < 1e-4


def test_fine_tuning_starts_from_the_pretrained_weights(photos, tmp_path, hub):
    import timm
    from safetensors.torch import load_file

    model = {"name": "timm:test_resnet", "input_size": 32}
    run = train_on(photos, tmp_path / "run", model=model, train={"rounds": 1}).folder
    first = timm.create_model("test_resnet", True, num_classes=0).conv1[0].weight
    key = "backbone.network.conv1.0.weight"
    assert load_file(run / "checkpoints/round-000000.safetensors")[key].equal(first)
    assert not load_file(run / "model.safetensors")[key].equal(first)


def test_a_strategy_from_an_installed_package_is_found_by_name(photos, tmp_path, monkeypatch):
    (tmp_path / "lazy_fl.py").write_text(
        "import tailflower\n"
        "class Lazy(tailflower.FedAvg):\n"
        "    def loss(self, model, batch, site):\n"
        "        return 0 * super().loss(model, batch, site)\n"
    )
    (info := tmp_path / "lazy_fl-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lazy-fl\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tailflower.strategies]\nlazy = lazy_fl:Lazy\n")
    monkeypatch.syspath_prepend(tmp_path)
    result = train_on(photos, tmp_path / "run", strategy="lazy", train={"rounds": 2})
    assert [line["loss"] for line in result.metrics] == [0, 0]
