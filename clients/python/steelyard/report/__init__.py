"""The HTML report and the CSV exports, which the command line and the HTTP gateway share."""

from collections.abc import Callable

from steelyard.report import csv_exports
from steelyard.report.data import ReportData
from steelyard.report.document import render_report

__all__ = ["RENDERERS", "ReportData"]

RENDERERS: dict[str, Callable[[ReportData], str]] = {
    "report.html": render_report,
    "menu.csv": csv_exports.render_menu_csv,
    "designs.csv": csv_exports.render_designs_csv,
    "answers.csv": csv_exports.render_answers_csv,
    "runs.csv": csv_exports.render_runs_csv,
}
"""Maps a file name to the function that returns the file's text."""
