"""The report of `ldl train`: one estimator, fitted on one machine."""

from pathlib import Path
from typing import Self

from tailflower.report import label_figures
from tailflower.report.findings import Findings, distribution_findings, point, verdict
from tailflower.report.markup import page, section
from tailflower.report.stored import Scores, Stored
from tailflower.report.wording import time_taken
from tailflower_core.data.names import counted


class Fit(Stored):
    estimator: str
    classes: list[str]
    test: Scores | None
    baseline: Scores | None = None
    degree_totals: list[float] | None = None
    train_rows: int | None = None
    test_rows: int | None = None
    seconds: float | None = None

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        """None for a federated run's folder."""
        return None if (folder / "run.json").exists() else cls.read(folder / "summary.json")


def estimator_page(folder: Path, fit: Fit) -> str:
    findings = Findings("No rows were held out, so the model has no scores.", None, [])
    details = None
    if fit.test:
        where = counted(fit.test_rows, "test row") if fit.test_rows else "the test rows"
        findings = distribution_findings(fit.test, fit.baseline, "The model", where)
        findings.points.append(point("One split, one seed.", "The model never saw the test rows."))
        details = section(
            "Measures and labels",
            label_figures.measure_list({"Model": fit.test, label_figures.CONSTANT: fit.baseline}),
            label_figures.by_label(fit.classes, fit.test, fit.degree_totals),
        )
    parts = (
        "Label distributions, on one machine",
        counted(len(fit.classes), "label"),
        fit.train_rows and counted(fit.train_rows, "training row"),
        fit.estimator,
        fit.seconds and f"fitted in {time_taken(fit.seconds)}",
    )
    subtitle = " · ".join(part for part in parts if isinstance(part, str))
    return page(folder.resolve().name, subtitle, verdict(findings), details)
