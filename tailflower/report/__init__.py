"""`report.html`: one file that needs nothing else to be read."""

from pathlib import Path


def write_report(folder: str | Path, *, gallery: bool = True) -> Path:
    """Write the report of a run, and return its path."""
    from tailflower.report.run_facts import read_run
    from tailflower.report.run_page import run_page
    from tailflower.report.stored import REPORT
    from tailflower_core.files import write_atomically

    folder = Path(folder).expanduser()
    write_atomically(folder / REPORT, run_page(read_run(folder, gallery=gallery)))
    return folder / REPORT
