import csv
import json
import os
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import tailflower
from server.observer import Observer, Observers
from strategies.base.resolving import resolve_strategy
from tailflower.report.live import reporting
from tailflower.simulation.local import LocalFederation, simulated_experiment
from tailflower_core.config.loading import load_config
from tailflower_core.data.federation import federate

ONE_CORE = {"workers": 1, "threads": 1}
SMALL = {
    "data": {"source": "digits", "imbalance": {"factor": 10}},
    "partition": {"clients": 3, "alpha": 1.0},
    "model": "linear",
    "strategy": "fedavg",
    "train": {"rounds": 4, "lr": 0.1},
    **ONE_CORE,
}
CLASSES = ("benign", "=1+1", "<script>document.title='ran'</script>")
SITES = ("Leeds", '"><img src=x>', "St Mary & <b>John")


class Page(HTMLParser):
    """A report as a browser without scripts reads it."""

    def __init__(self, folder):
        super().__init__()
        self.source = (folder / "report.html").read_text(encoding="utf-8")
        self.elements, self.rows, self._parts, self._in_cell = [], [], [], False
        self.feed(self.source[self.source.index("<body") :])
        self.text = " ".join("".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._parts.append("" if tag in ("bdi", "code", "strong", "b") else " ")
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self._parts.append(data)
        if self._in_cell:
            self.rows[-1][-1] += data

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


@pytest.fixture(scope="session")
def page():
    return Page


@pytest.fixture(scope="session")
def play():
    """Runs a small federation under `reporting`. A `deployed` one's server knows no labels."""

    def run(out, changes=(), *, watcher=None, resume=False, deployed=False, test_set=True):
        config = resolve_strategy(load_config(SMALL, changes))
        data = federate(config)
        experiment = simulated_experiment(config, data, out)
        if deployed:
            experiment = replace(
                experiment, class_counts=None, test=data.test if test_set else None
            )
        with reporting(out, config, None if deployed else data) as report:
            observer = Observers(report, watcher or Observer())
            with LocalFederation.open(experiment, data, out, observer, resume=resume) as local:
                local.run()
        return out

    return run


def _simulate(folder, config):
    return tailflower.simulate(config | ONE_CORE, folder / "run", quiet=True).folder


def _write_table(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return str(path)


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory, play):
    changes = {"train.rounds": 8, "relabel.round": 6, "strategy": "fedloge", "model": "mlp"}
    return play(tmp_path_factory.mktemp("digits") / "run", changes)


@pytest.fixture(scope="session")
def table_run(tmp_path_factory):
    """Three classes and three sites, with names that are markup. Every cell of `a` ends in 4321."""
    folder, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(0)
    rows = []
    for number, label in enumerate(rng.choice(3, 600, p=[0.8, 0.16, 0.04])):
        a, b, c = rng.normal(size=3) + 2 * np.eye(3)[label]
        rows.append([SITES[number % 3], f"{a:.2f}4321", b, c, CLASSES[label]])
    source = _write_table(folder / "cases.csv", ["hospital", "a", "b", "c", "diagnosis"], rows)
    config = {"data": {"source": source, "label": "diagnosis"}, "partition": {"by": "hospital"}}
    config |= {"strategy": "fedavg", "train": {"rounds": 6, "lr": 0.1}, "relabel": {"round": 5}}
    return _simulate(folder, config)


@pytest.fixture(scope="session")
def image_run(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for name, count in (("moth", 60), ("wasp", 12)):
        (folder / "photos" / name).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(0, 256, (8, 8, 3), np.uint8)
            Image.fromarray(pixels).save(folder / "photos" / name / f"{number}.png")
    config = {"data": {"source": str(folder / "photos"), "image_size": 8}, "model": "linear"}
    config |= {"partition": {"clients": 2}, "strategy": "fedavg", "train": {"rounds": 2}}
    return _simulate(folder, config | {"relabel": {"round": 2, "quantile": 0.3}})


@pytest.fixture(scope="session")
def distribution_table(tmp_path_factory):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 3))
    degrees = np.exp(features + np.array([2, 1, -1]))
    rows = np.hstack([features, degrees / degrees.sum(1, keepdims=True)]).tolist()
    header = ["a", "b", "c", "joy", "fear", "<i>awe"]
    return _write_table(tmp_path_factory.mktemp("moods") / "moods.csv", header, rows)


@pytest.fixture(scope="session")
def distribution_config(distribution_table):
    data = {"source": distribution_table, "label": ["joy", "fear", "<i>awe"]}
    config = {"task": "label-distribution", "data": data, "partition": {"clients": 2}}
    return config | {"strategy": {"name": "rda"}, "train": {"rounds": 6, "lr": 0.01}} | ONE_CORE


@pytest.fixture(scope="session")
def distribution_run(tmp_path_factory, distribution_config):
    return _simulate(tmp_path_factory.mktemp("distributions"), distribution_config)


@pytest.fixture(scope="session")
def enlarged(tmp_path_factory, digits_run):
    """Makes the folder of a run too large to train in a test, from a real run's files."""

    def make(classes, clients, rounds, cohort=20):
        folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
        names = [f"a class with a rather long name, number {n}" for n in range(classes)]
        sites = [f"site-{n}" for n in range(clients)]
        held = rng.poisson(20 * 0.01 ** np.linspace(0, 1, classes), (clients, classes))
        confusion = rng.poisson(10 / classes, (classes, classes))
        confusion += np.diag(rng.binomial(40, np.linspace(0.95, 0.2, classes)))
        recall = (confusion.diagonal() / confusion.sum(1)).tolist()
        scores = {"accuracy": confusion.trace() / confusion.sum()}
        scores |= {"balanced_accuracy": np.mean(recall), "head": 0.8, "medium": 0.6, "tail": 0.4}

        def rewrite(name, change):
            values = json.loads((digits_run / name).read_bytes())
            (folder / name).write_text(json.dumps(values | change(values)))

        def record(values):
            values["config"]["train"]["rounds"] = rounds
            values["config"]["relabel"]["round"] = rounds * 4 // 5
            values["data"]["classes"] = names
            return {"class_counts": held.sum(0).tolist()}

        groups = dict(zip(("head", "medium", "tail"), np.array_split(names, 3), strict=True))
        summary = {"rounds": rounds, "scored_round": rounds, "sites": None, "classes": names}
        summary["groups"] = {group: members.tolist() for group, members in groups.items()}
        summary["test"] = scores | {"recall": recall, "confusion": confusion.tolist()}
        truth = {"class_counts": dict(zip(sites, held.tolist(), strict=True))}
        truth["moved"] = np.triu(confusion, 1).tolist()
        rewrite("run.json", record)
        rewrite("summary.json", lambda _: summary)
        rewrite("simulation.json", lambda _: truth)
        shutil.copy(digits_run / "gallery.json", folder)

        real = json.loads((digits_run / "trace.jsonl").read_text().splitlines()[0])
        with (folder / "metrics.jsonl").open("w") as log, (folder / "trace.jsonl").open("w") as out:
            for round_ in range(1, rounds + 1):
                progress = round_ / (round_ + rounds / 10) * rng.uniform(0.95, 1.1)
                test = {name: value * progress for name, value in scores.items()}
                print(json.dumps({"round": round_, "loss": 1 / progress, "test": test}), file=log)
                late, *good = rng.choice(sites, min(cohort, clients), replace=False).tolist()
                attempt = {"round": round_, "sampled": [late, *good], "left_out": {late: "late"}}
                attempt["accepted"] = {site: {"samples": 1} for site in good}
                attempt |= {"bytes_from": dict.fromkeys(good, 1000), "seconds": rng.uniform(1, 2)}
                print(json.dumps(real | attempt), file=out)
        return tailflower.report.write_report(folder).parent

    return make


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """Headless Chromium, which can resolve no host, and which logs what a page asks for."""
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = (
        *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
        *("disable-background-networking", "disable-component-update", "no-proxy-server"),
        "host-resolver-rules=MAP * ~NOTFOUND",
        f"user-data-dir={tmp_path_factory.mktemp('chromium')}",
        *(["no-sandbox"] if os.geteuid() == 0 else []),
    )
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        session.set_network_conditions(offline=True, latency=0, throughput=0)
        session.get("about:blank")
        yield session
