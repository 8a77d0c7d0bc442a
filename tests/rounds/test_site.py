"""What a site refuses, and what it keeps to itself."""

import json

import pytest
from flwr.app import ConfigRecord, Context, Message, RecordDict

import tailflower
from client.app import create_app
from client.site import Site, TrainingOrders
from client.workbench import Workbench
from strategies.base import wire
from strategies.base.flower_private.local_runs import start_local_run
from strategies.base.resolving import resolve
from tailflower_core.config.loading import load_config
from tailflower_core.data.federation import federate
from tailflower_core.engine.flat import GLOBAL
from tailflower_core.plan import Plan

DATA = federate(load_config())
PLAN = Plan.of(resolve(load_config(), DATA.schema), DATA.schema).model_dump(mode="json")


def join(home, plan=PLAN, read=lambda schema: DATA.site("site-1"), **options):
    start_local_run()
    site = Site("leeds", read, home, Workbench(1), **options)
    orders = RecordDict({wire.ORDERS: ConfigRecord({"plan": json.dumps(plan)})})
    context = Context(1, 7, {}, RecordDict(), {})
    return create_app(lambda _: site)(Message(orders, 7, wire.JOIN), context)


def test_class_counts_leave_only_with_consent(tmp_path):
    counts = DATA.class_counts("site-1")
    assert wire.describe(join(tmp_path))["values"] == {"metrics/samples": sum(counts)}
    consenting = join(tmp_path, shares_class_counts=True)
    assert consenting.content[wire.METRICS]["class_counts"] == counts


def test_an_exceptions_text_stays_in_the_sites_log(tmp_path):
    def read(schema):
        raise ValueError("row 7: Jane Doe")

    assert "Jane" not in join(tmp_path, read=read).error.reason
    assert "Jane" not in (tmp_path / "sent.jsonl").read_text()
    assert "Jane" in (tmp_path / "errors.log").read_text()


@pytest.mark.parametrize("section", ["model", "strategy"])
def test_code_that_the_site_has_not_listed_is_not_imported(tmp_path, monkeypatch, section):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "uninvited.py").write_text("open('imported', 'w')")
    reply = join(tmp_path, PLAN | {section: {"name": "uninvited:anything"}})
    assert "don't allow the code uninvited:anything" in reply.error.reason
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"version": "99.0"}, "and the server 99.0"), ({"experiment": "../outside"}, "experiment")],
)
def test_a_plan_that_does_not_fit_is_refused_with_the_difference(tmp_path, change, reason):
    assert reason in join(tmp_path / "home", PLAN | change).error.reason
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_a_site_whose_data_changed_during_a_run_refuses(tmp_path):
    assert join(tmp_path).has_content()
    assert "data has changed" in join(tmp_path, read=lambda _: DATA.site("site-2")).error.reason


def test_a_site_can_keep_its_scores_to_itself(tmp_path):
    site = Site("leeds", lambda _: DATA.site("site-1"), tmp_path, Workbench(1), shares_scores=False)
    setup = site.workbench.setup(json.dumps(PLAN))
    weights = {name: array.clone() for name, array in setup.model.weights(GLOBAL).items()}
    assert site.train(setup, TrainingOrders(2, weights, [], True, {})).scores == {}
    assert site.close(setup, 2, weights) == {}
    assert "accuracy" in json.loads(next(tmp_path.glob("*/scores.json")).read_text())["global"]


def test_a_method_that_discloses_more_needs_the_sites_consent(tmp_path):
    plan = PLAN | {"strategy": {"name": "fedyoyo"}}
    assert "sends effective-class-sizes" in join(tmp_path, plan).error.reason
    consenting = Workbench(1, disclosures=["effective-class-sizes"])
    assert consenting.setup(json.dumps(plan)).method.survey(1).size == 10


def test_a_site_sends_feature_sums_only_with_its_consent(tmp_path):
    pooled = PLAN | {"strategy": {"name": "auto", "pooled_statistics": True}}
    assert "sends class-feature-sums" in join(tmp_path, pooled).error.reason
    # Nor can a server get them by asking under a plan that declares nothing.
    site = Site("leeds", lambda _: DATA.site("site-1"), tmp_path, Workbench(1))
    setup = site.workbench.setup(json.dumps(PLAN | {"strategy": {"name": "auto"}}))
    with pytest.raises(NotImplementedError):
        site.answer(setup, 1, setup.model.weights(GLOBAL), final=True)


def test_a_site_predicts_with_the_run_that_it_joined_last_and_never_an_earlier_one(tmp_path):
    site = Site("leeds", lambda _: DATA.site("site-1"), tmp_path, Workbench(1))
    for experiment in ("f" * 16, "0" * 16):
        setup = site.workbench.setup(json.dumps(PLAN | {"experiment": experiment}))
        site.join(setup)
        with pytest.raises(tailflower.InputError, match="holds no model"):
            tailflower.load(tmp_path)
        site.close(setup, 40, {k: v.clone() for k, v in setup.model.weights(GLOBAL).items()})
        assert tailflower.load(tmp_path).path.parent.name == experiment
    lacking = [str(c) for c, count in enumerate(DATA.class_counts("site-1")) if not count]
    assert f'never predicts "{lacking[0]}"' in tailflower.load(tmp_path, personal=True).notes[0]
