"""The report of `ldl train`: one estimator, fitted on one machine."""

from collections.abc import Iterator

from pydantic import Field

from tailflower.report import label_figures
from tailflower.report.findings import Findings, distribution_findings, point, verdict
from tailflower.report.markup import Content, page, section
from tailflower.report.stored import Scores, Stored
from tailflower.report.wording import time_taken
from tailflower_core.data.names import counted


class Population(Stored):
    assumption: str
    corrected: bool


class Fit(Stored):
    method: str
    classes: list[str]
    train_rows: int
    seconds: float
    scored_on: str | None
    test_rows: int
    test: Scores
    constants: dict[str, Scores] = Field(default_factory=dict)
    degree_totals: list[float] | None = None
    population: Population | None = None


def estimator_page(name: str, fit: Fit) -> str:
    findings = Findings("No rows were held out, so the model has no scores.", None, [])
    baseline = fit.constants.get("training mean")
    if fit.test:
        rows = counted(fit.test_rows, "held-out row" if fit.scored_on == "holdout" else "test row")
        findings = distribution_findings(fit.test, baseline, "The model", rows)
    findings.points.extend(_basis(fit))
    models = {"Model": fit.test, label_figures.CONSTANT: baseline}
    details = section(
        "Measures and labels",
        label_figures.measure_list(models | {"Equal degrees": fit.constants.get("uniform")}),
        label_figures.by_label(fit.classes, fit.test, fit.degree_totals),
    )
    parts = (
        "On one machine",
        counted(len(fit.classes), "label"),
        counted(fit.train_rows, "training row"),
        f"{fit.method}, fitted in {time_taken(fit.seconds)}",
    )
    return page(name, " · ".join(parts), verdict(findings), details)


def _basis(fit: Fit) -> Iterator[Content]:
    held_out = fit.scored_on == "holdout"
    if fit.population:
        yield point("The population:", fit.population.assumption)
        if held_out and fit.population.corrected:
            yield point(
                "These scores do not measure the model on that population,",
                "since held-out rows share the skew of the training rows.",
                warning=True,
            )
    if fit.test:
        second = "The scores are those of a second fit, without the held-out rows."
        yield point("One split, one seed.", second if held_out else None)
