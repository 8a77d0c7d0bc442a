"""The report of a simulation, or of a deployment's server."""

from tailflower.report.class_scores import ClassScores
from tailflower.report.markup import page
from tailflower.report.run_facts import Run
from tailflower.report.run_verdict import run_verdict


def run_page(run: Run) -> str:
    scores = ClassScores(run.classes, run.scores, run.record.class_counts, run.groups)
    return page(run.name, str(run.config.strategy.name), run_verdict(run, scores, None))
