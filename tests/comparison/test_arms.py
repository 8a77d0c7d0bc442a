"""What --vary and --seeds mean, and what is refused before any training."""

import pytest

import tailflower
from tailflower.comparison.arms import make_arms


def test_arms_are_the_product_and_commas_inside_braces_stay_in_their_value():
    arms = make_arms(
        None, ["strategy=fedavg, fedloge", "relabel=null,{round: 5, quantile: 0.1}"], []
    )
    found = [(arm.config.strategy.name, arm.config.relabel) for arm in arms]
    assert [(name, relabel and (relabel.round, relabel.quantile)) for name, relabel in found] == [
        ("fedavg", None),
        ("fedavg", (5, 0.1)),
        ("fedloge", None),
        ("fedloge", (5, 0.1)),
    ]
    assert arms[1].name == "strategy=fedavg relabel={round: 5, quantile: 0.1}"


def test_keys_inside_a_varied_section_hold_wherever_it_is_on():
    vary = ["relabel.quantile=0,0.2", "relabel=null,{round: 5}"]
    off, *on = make_arms(None, vary, ["relabel.lr_scale=0.5"])
    assert (off.name, off.config.relabel) == ("relabel=null", None)
    relabels = [arm.config.relabel for arm in on]
    assert [(r.round, r.quantile, r.lr_scale) for r in relabels] == [(5, 0, 0.5), (5, 0.2, 0.5)]


def test_an_arm_keeps_its_folder_however_it_is_written():
    typed = make_arms(None, ["model=mlp,a/../b:c", "relabel={quantile: 0.1,  round: 5}"], [])
    given = {"relabel": [{"round": 5, "quantile": 0.1}], "model": ["mlp", "a/../b:c"]}
    folders = [arm.folder for arm in make_arms(None, given, [])]
    assert folders == [arm.folder for arm in typed]
    assert len(set(folders)) == 2
    assert "/" not in "".join(folders)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": []}, "what is to be compared"),
        ({"vary": ["strategy"]}, "write KEY=A,B"),
        ({"vary": ["relabel={round: 5"]}, "Correct the YAML"),
        ({"vary": ["strategy=fedavg,fedavh"]}, r"arm strategy=fedavh is wrong:\n.*fedavg"),
        ({"vary": ["train.lrr=1,2"]}, "unknown key"),
        ({"vary": ["relabel.round=5,99"]}, "arm relabel.round=99"),
        ({"vary": ["data.source=digits,absent.csv"]}, "arm data.source=absent.csv"),
        ({"vary": ["model=mlp,absent:net"]}, "arm model=absent:net"),
        ({"vary": ["train.lr=0.1,0.1"]}, "stands twice"),
        ({"vary": ["train.lr=0.1,0.10"]}, "are the same"),
        ({"vary": ["train.lr=1", "train.lr=2"]}, "varied twice"),
        ({"vary": ["seed=1,2"]}, "--seeds"),
        ({"changes": ["seed=1"]}, "--seeds"),
        ({"changes": ["train.lr=1"]}, "both --set and --vary"),
        ({"changes": ["start_from=elsewhere"]}, "start_from"),
        ({"seeds": "0,0"}, "count twice"),
        ({"seeds": "0-2"}, "whole numbers"),
        ({"seeds": range(10**12)}, "at most 2,000"),
        ({"vary": {f"train.{key}": range(100) for key in "abcdef"}}, "at most 2,000"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(tailflower.InputError, match=message):
        tailflower.compare(out=tmp_path / "c", **{"vary": ["train.lr=0.1,0.2"]} | options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_with_other_files_is_left_alone(resume, tmp_path):
    (tmp_path / "tables.md").write_text("mine")
    with pytest.raises(tailflower.InputError, match="new folder"):
        tailflower.compare(out=tmp_path, vary=["train.lr=0.1,0.2"], resume=resume)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
