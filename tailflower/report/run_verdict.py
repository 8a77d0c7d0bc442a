"""What a run comes to: how it ended, what its model scores, and what that does not show."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from tailflower.report.attendance import by_site
from tailflower.report.class_scores import ClassScores
from tailflower.report.findings import (
    Findings,
    class_findings,
    distribution_findings,
    point,
    verdict,
)
from tailflower.report.markup import Content, Html, shortened, tag
from tailflower.report.run_facts import Run
from tailflower.report.stored import numbers_of
from tailflower.report.wording import in_words, percent, some_names
from tailflower_core.data.names import counted


def run_verdict(run: Run, scores: ClassScores, privacy: Content) -> Html:
    model = "The model" if run.federated else "The average site's own model"
    if run.status != "finished":
        model = f"The model of round {run.scored_round}"
    where = "the test set" if run.on_test_set else "the sites' held-out data"
    where = where if run.federated else "its held-out data"
    if run.classifies and "accuracy" in scores.numbers:
        findings = class_findings(scores, model, where)
    elif not run.classifies and "intersection" in scores.numbers:
        baseline = run.truth.baseline if run.truth and run.on_test_set else None
        findings = distribution_findings(run.scores, baseline, model, where)
    else:
        yet = " yet" if run.status == "running" else ""
        findings = Findings(f"No model has been scored{yet}.", None, [])
        if run.status == "finished":
            why = "The server has no test set, and no site sent scores."
            findings.points.append(point(why, "The sites' own reports may have some."))
    findings.points.extend([*_relabeling(run), *_personal_models(run), *_absences(run)])
    if findings.tiles:
        findings.points.append(_basis(run))
    if privacy:
        findings.points.append(point("Before you pass this on:", privacy, warning=True))
    return verdict(findings, _ending(run))


def _ending(run: Run) -> Content:
    if run.status == "finished":
        return None
    reached = f"{run.done:,} of {counted(run.config.train.rounds, 'round')} done"
    reached = reached if run.federated else "the sites not done"
    if run.status == "running":
        return point(f"Still running, with {reached}.", "Reload this page to see how it goes on.")
    if run.status == "unfinished":
        return point(f"Not finished, with {reached}.", "The run is still going, or was killed.")
    why, last = "", run.attendance.last
    if run.status == "failed" and last and not last["applied"]:
        good = counted(len(last["accepted"]), "good reply", "good replies")
        why = f"Round {last['round']:,} had {good}, and needed {last['quorum']:,}. "
        for reason, _ in Counter(last["left_out"].values()).most_common(1):
            why += f"The commonest reason for leaving a site out: {shortened(reason, 200)}. "
    ended = "failed" if run.status == "failed" else "was stopped"
    return point(f"This run {ended}, with {reached}.", why, "Nothing below is a final result.")


def _relabeling(run: Run) -> Iterator[Content]:
    relabel = run.config.relabel
    if not relabel or (run.scored_round or 0) < relabel.round:
        return
    before, now = relabel.round - 1, numbers_of(run.scores)
    keys = ("tail", "medium", "head") if "tail" in now else ("balanced_accuracy", "accuracy")
    changes = [
        _change(key, was, now[key])
        for key in keys
        if key in now and (was := run.curves.get(key, {}).get(before)) is not None
    ]
    end = "." if run.on_test_set else ", among whichever sites answered each time."
    since = (f" Since round {before:,}, ", in_words(changes), end) if changes else None
    if not relabel.quantile:
        rate = f"In round {relabel.round:,} the learning rate was scaled by {relabel.lr_scale:g}."
        yield point("No re-labeling.", rate, since)
        return
    moved = "the sites were to re-label; the server does not learn how many labels moved"
    if run.truth:
        share = percent(run.truth.share_moved) if run.truth.share_moved else "none"
        moved = f"the sites moved {share} of their training labels to locally rarer classes"
    also = "Training went on" + " at another learning rate" * (relabel.lr_scale != 1)
    doubt = (
        f" {also}, so only a second run with ",
        tag("code", "relabel.quantile=0"),
        " can tell how much of that is due to re-labeling.",
    )
    yield point("Re-labeling.", f"From round {relabel.round:,} {moved}.", since, since and doubt)


def _change(key: str, was: float, now: float) -> str:
    name = key.replace("_", " ") if "accuracy" in key else f"{key} recall"
    if percent(was) == percent(now):
        return f"{name} stayed at {percent(now)}"
    return f"{name} {'rose' if now > was else 'fell'} from {percent(was)} to {percent(now)}"


def _personal_models(run: Run) -> Iterator[Content]:
    pairs = [
        (models["personal"]["accuracy"], models["global"]["accuracy"])
        for models in run.sites.each.values()
        if all("accuracy" in models.get(model, ()) for model in ("personal", "global"))
    ]
    if pairs:
        personal, shared = map(fmean, zip(*pairs, strict=True))
        yield point(
            "Personal models.",
            f"On its own held-out data, a site's personal model is right on {percent(personal)} "
            f"on average, and the global one on {percent(shared)}. The personal one is ahead at "
            f"{sum(own > other for own, other in pairs):,} of {counted(len(pairs), 'site')}.",
        )


def _absences(run: Run) -> Iterator[Content]:
    attendance = run.attendance
    left_out = by_site(attendance.left_out)
    if never := sorted(left_out.keys() - by_site(attendance.accepted).keys()):
        lead = f"{counted(len(never), 'site')} never gave a usable reply:"
        yield point(lead, some_names(never), ".", warning=True)
    elif left_out:
        yield point(
            "Not every reply counted.",
            f"{counted(left_out.total(), 'reply was', 'replies were')} missing or refused, from ",
            some_names([site for site, _ in left_out.most_common()]),
            ".",
        )
    if missed := run.sites.missed:
        lead = f"{counted(len(missed), 'site')} did not finish,"
        yield point(lead, "and sent no final scores: ", some_names(missed), ".", warning=True)


def _basis(run: Run) -> Content:
    remarks = []
    if run.done:
        remarks.append("The figures are those of the latest round scored, not of the best.")
    if not run.on_test_set:
        remarks.append("Scores are means over the sites, each of which counts the same.")
    if run.on_test_set and "confusion" in run.scores:
        remarks.append("A ± is a 95% margin, in points, for the choice of test samples alone.")
    return point("One run, one seed.", " ".join(remarks))
