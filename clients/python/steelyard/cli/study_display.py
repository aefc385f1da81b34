"""Printing runs, designs and analyses in the terminal."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from steelyard.analysis_summary import (
    format_assignments,
    format_footnotes,
    format_ranking,
    format_title,
)
from steelyard.cli.display import console, create_table, print_message
from steelyard.column_layout import split_columns
from steelyard.decoding import decode_progress
from steelyard.formatting import format_count, format_number, format_rows
from steelyard.labels import format_design_counts, format_label, format_progress, format_run_states
from steelyard.session import Session
from steelyard.specs import parse_message
from steelyard.study_summary import (
    SENSITIVITY_LEGEND,
    build_run_row,
    format_run_remarks,
    format_share,
    sort_inputs_by_effect,
    summarize_accuracy,
)
from steelyard.tabular import Record, align_records, merge_columns
from steelyard.types import Analysis, Design, DesignList, Evaluation, SensitivityIndices
from steelyard.v1.session_pb2 import Study

MAX_TABLE_ROWS = 40
MAX_CELL_LENGTH = 40
COLUMN_GAP = 2


def print_runs(session: Session, runs: Sequence[Evaluation]) -> None:
    """Print the runs, their failures and notes, the progress and the surrogate's accuracy."""
    _print_values(session, "", [build_run_row(run) for run in runs])
    for run in runs:
        for remark in format_run_remarks(run):
            print_message(remark, "yellow")
    progress = decode_progress(session.message.progress)
    print_message("\n".join([format_progress(progress), *format_run_states(progress)]))
    _print_study(session, session.message.study)


def print_designs(session: Session, designs: DesignList) -> None:
    """Print non-dominated designs, evenly spaced along the first objective, and the counts."""
    front = sorted(designs[: designs.nondominated_count], key=lambda x: list(x.outcomes.values()))
    rows = _build_design_rows(front[:: _get_stride(len(front))])
    _print_values(session, "", rows)
    print_message(format_design_counts(len(designs), designs.feasible_count, len(front)))
    if front and front[0].predicted:
        print_message(f"These are predicted: {', '.join(front[0].predicted_objectives)}.")
    print_message(f"The table shows {format_count(len(rows), 'design')}; --json has all.", "dim")


def print_sensitivity(session: Session, indices: SensitivityIndices) -> None:
    """Print each input's total effect on each objective, and where the surrogate is poor."""
    table = create_table("", "", *(format_label(session, name) for name in indices))
    for name in sort_inputs_by_effect(indices):
        shares = (format_share(effects[name]) for effects in indices.values())
        table.add_row(format_label(session, name), *shares)
    console.print(table)
    print_message(SENSITIVITY_LEGEND, "dim")
    for accuracy in summarize_accuracy(session, session.message.study):
        if accuracy.warning:
            print_message(accuracy.warning, "yellow")


def print_analysis(session: Session, analysis: Analysis, order_by: str) -> None:
    """Print the top designs, the conditional Pareto fronts and the notes of an analysis."""
    designs = analysis.top[:MAX_TABLE_ROWS]
    title = format_title(analysis, order_by, len(designs))
    _print_table(title, *format_ranking(session, designs, order_by))
    print_message("\n".join(format_footnotes(analysis, order_by, len(designs))), "dim")
    for front in analysis.fronts:
        stride = _get_stride(len(front.designs))
        rows = _build_design_rows(front.designs[::stride])
        title = f"The front at {format_assignments(front.conditions)}"
        if stride > 1:
            title += f", {len(rows)} of its {len(front.designs)} designs"
        _print_values(session, title, rows)
    _print_study(session, parse_message(analysis.study or {}, Study()))
    for note in analysis.notes:
        print_message(note, "yellow")
    print_message("--json has every design, measure and interval.", "dim")


def _build_design_rows(designs: Sequence[Design]) -> list[Record]:
    """Return each design's values, after its row in the user's file or else its position."""
    return [
        merge_columns({"row": x.row} if x.row else {"#": number}, x.inputs | x.outcomes, {})
        for number, x in enumerate(designs, 1)
    ]


def _get_stride(row_count: int) -> int:
    return max(1, math.ceil(row_count / MAX_TABLE_ROWS))


def _print_values(session: Session, title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    names, texts = format_rows(align_records(rows, ""))
    _print_table(title, [format_label(session, name) for name in names], texts)


def _print_table(title: str, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table in as many parts as the console's width requires, each with column 0."""
    if not rows:
        return
    cells = [[cell[:MAX_CELL_LENGTH] for cell in row] for row in rows]
    widths = [
        max(map(len, [*header.split(), *column])) + COLUMN_GAP
        for header, *column in zip(headers, *cells, strict=True)
    ]
    for part_index, indices in enumerate(split_columns(widths, 1, console.width - COLUMN_GAP)):
        part_headers = (headers[index] for index in indices)
        table = create_table("" if part_index else title, *part_headers, left_aligned_count=0)
        table.padding = (0, 0, 0, 1)
        for row in cells:
            table.add_row(*(row[index] for index in indices))
        console.print(table)


def _print_study(session: Session, study: Study) -> None:
    if study.acquisition:
        print_message(f"New runs are chosen by {study.acquisition}.")
    for accuracy in summarize_accuracy(session, study):
        print_message(accuracy.text)
        if accuracy.warning:
            print_message(accuracy.warning, "yellow")
    if study.HasField("hypervolume"):
        reference = format_assignments(dict(sorted(study.reference.items())))
        print_message(f"Hypervolume {format_number(study.hypervolume)}, from {reference}.")
