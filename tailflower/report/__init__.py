"""`report.html`: one file that needs nothing else to be read."""

from pathlib import Path

from tailflower_core.files import write_atomically

REPORT = "report.html"


def write_report(folder: str | Path, *, gallery: bool = True) -> Path:
    """Write the report of a run or of `ldl train`, finished or not, and return its path.

    Without `gallery`, it holds no training sample's image or name.
    """
    from server.lineage import RECORD
    from server.run_folder import SUMMARY
    from tailflower.report.estimator_page import Fit, estimator_page
    from tailflower.report.run_facts import read_run
    from tailflower.report.run_page import run_page

    folder = Path(folder).expanduser()
    if not (folder / RECORD).exists() and (fit := Fit.read(folder / SUMMARY)):
        html = estimator_page(folder.resolve().name, fit)
    else:
        html = run_page(read_run(folder, gallery=gallery))
    write_atomically(folder / REPORT, html)
    return folder / REPORT


def write_site_report(folder: str | Path, *, gallery: bool = True) -> Path:
    """Write a site's local report in its folder for one experiment, and return its path."""
    from tailflower.report.site_page import site_page

    folder = Path(folder).expanduser()
    write_atomically(folder / REPORT, site_page(folder.resolve(), with_gallery=gallery))
    return folder / REPORT
