"""From the text of options to estimators and sampling rules."""

from collections.abc import Sequence
from typing import Any

from ildl_local import PAPER_RULES, LabelDistributionEstimator, SamplingRule, make_estimator
from tailflower_core.config.yaml_files import parse_yaml
from tailflower_core.errors import InputError, suggest

_POPULATIONS = ("auto", "training", "balanced")


def make_estimators(
    methods: Sequence[str], changes: Sequence[str], population: str | None, seed: int
) -> dict[str, LabelDistributionEstimator]:
    """A change `KEY=VALUE` goes to every method with that setting; `METHOD.KEY=VALUE` to one."""
    known = {method: make_estimator(method).get_params() for method in methods}
    settings: dict[str, dict[str, Any]] = {method: {"random_state": seed} for method in methods}
    for change in changes:
        target, equals, text = change.partition("=")
        only, _, key = target.strip().rpartition(".")
        if not equals:
            raise InputError(f"--set {change}: write KEY=VALUE, such as epochs=100.")
        if only and only not in known:
            raise InputError(f"--set {change}: {only} is not being run. {suggest(only, known)}")
        named = [only] if only else methods
        if not (takers := [method for method in named if key in known[method]]):
            keys = sorted({key for method in named for key in known[method]})
            advice = suggest(key, keys) if keys else "Remove it."
            raise InputError(f"--set {change}: no such setting in {', '.join(named)}. {advice}")
        for method in takers:
            settings[method][key] = _number_or_value(text, f"--set {change}")
    if population is not None:
        if "auto" not in settings:
            raise InputError("--population is a setting of the method auto. Use that, or drop it.")
        settings["auto"]["population"] = _population(population)
    return {method: make_estimator(method, **settings[method]) for method in known}


def rule_named(name: str) -> SamplingRule | None:
    """The paper's rule for a data set of this name, however it is punctuated."""
    rules = {_letters(known): rule for known, rule in PAPER_RULES.items()}
    return rules.get(_letters(name))


def parse_rule(text: str) -> SamplingRule | None:
    if text == "none":
        return None
    try:
        a, b, u, v = text.split(",")
        return SamplingRule(float(a), float(b), int(u), int(v))
    except ValueError:
        if rule := rule_named(text):
            return rule
    raise InputError(
        f"--rule {text}: give four numbers A,B,U,V, or a name. "
        f"{suggest(text, [*PAPER_RULES, 'none'])}"
    )


def numbers(text: str, option: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} {text}: give numbers with commas between them.") from None


def _population(text: str) -> str | list[float]:
    if "," in text:
        return numbers(text, "--population")
    if text not in _POPULATIONS:
        raise InputError(
            f"--population {text}: give a share for each label, such as 1,2,1, or a name. "
            f"{suggest(text, _POPULATIONS)}"
        )
    return text


def _number_or_value(text: str, where: str) -> object:
    # YAML takes 1e-3 for text.
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return parse_yaml(text, where)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
