"""The report's sections on the evidence: accuracy, convergence, sensitivity, runs and history."""

import math
from collections.abc import Iterator, Sequence

from steelyard.analysis_summary import format_assignments
from steelyard.decoding import decode_progress
from steelyard.errors import Error, PermissionDeniedError
from steelyard.formatting import format_count, format_rows
from steelyard.labels import TIME_FORMAT, format_label, format_progress
from steelyard.markup import Content, create_tag, create_tags
from steelyard.report.data import ReportData
from steelyard.report.figures import plot_convergence, plot_cross_validation
from steelyard.report.tables import create_page_tables
from steelyard.session import Session
from steelyard.study_summary import (
    SENSITIVITY_LEGEND,
    build_run_row,
    format_run_remarks,
    format_share,
    get_convergence_label,
    sort_inputs_by_effect,
    summarize_accuracy,
)
from steelyard.tabular import Record, align_records, merge_columns
from steelyard.types import Estimate, Evaluation

MAX_LISTED_RUNS = 2_000
MAX_REMARK_LINE_LENGTH = 1_200


def render_accuracy_warnings(session: Session) -> Content:
    """Return a note for each output that the surrogate predicts poorly."""
    summaries = summarize_accuracy(session, session.message.study)
    return create_tags("p.note", (item.warning for item in summaries if item.warning))


def render_accuracy_section(session: Session) -> Iterator[Content]:
    """Yield each output's cross-validated error, with a plot of predicted against simulated."""
    if not session.kind.has_individual_runs:
        return
    study = session.message.study
    yield create_tag("h2", "How good the predictions are")
    if not study.accuracy:
        yield create_tag("p.note", "The surrogate has not been cross-validated yet.")
        return
    yield create_tag(
        "p",
        f"Each of {format_count(study.run_count, 'run')} is predicted from the other runs. A dot "
        "on the diagonal is a perfect prediction, and its bar is the 90% interval.",
    )
    yield render_accuracy_warnings(session)
    figures = [
        plot_cross_validation(item.text, study.cross_validation[item.name])
        if item.name in study.cross_validation and study.cross_validation[item.name].simulated
        else create_tag("p", item.text)
        for item in summarize_accuracy(session, study)
    ]
    yield create_tag("div.figures", figures)


def render_convergence_section(session: Session) -> Iterator[Content]:
    """Yield a plot of the hypervolume, or of the best value, after each run."""
    study = session.message.study
    values = list(study.convergence)
    if not any(map(math.isfinite, values)):
        return
    label = get_convergence_label(session)
    last_change = f"run {values.index(values[-1]) + 1:,} of {len(values):,}"
    caption = f"The {label} after each run. It last improved with {last_change}."
    yield create_tag("h2", "Convergence")
    yield plot_convergence(caption, label, values)
    if len(study.reference) > 1:
        reference = format_assignments(dict(sorted(study.reference.items())))
        yield create_tag(
            "p.lead", f"The hypervolume measures what the runs beat, counted from {reference}."
        )


def render_sensitivity_section(data: ReportData) -> Iterator[Content]:
    """Yield each input's total effect on each objective. An API error becomes a note."""
    session = data.session
    if session.kind.has_table:
        return
    yield create_tag("h2", "Which inputs matter")
    if session.kind.analysis_spends_budget:
        reason = "This would spend the simulator's budget. `steelyard sensitivity` computes it."
        yield create_tag("p.note", reason)
        return
    try:
        indices = session.compute_sensitivity_indices(data.timeout)
    except Error as error:
        yield create_tag("p.note", f"There is no sensitivity analysis. {error}")
        return
    rows = [
        [format_label(session, name), *(_render_share(x[name]) for x in indices.values())]
        for name in sort_inputs_by_effect(indices)
    ]
    yield create_page_tables(["", *(format_label(session, name) for name in indices)], rows)
    yield create_tag("p.lead", SENSITIVITY_LEGEND)


def render_runs_section(session: Session) -> Iterator[Content]:
    """Yield a simulator's counts and, if it is slow, its runs with their failures and notes."""
    if not session.kind.has_simulator:
        return
    yield create_tag("h2", "The runs")
    yield create_tag("p", format_progress(decode_progress(session.message.progress)))
    if not session.kind.has_individual_runs:
        return
    try:
        all_runs = [run for run in session.evaluations() if run.state != "withdrawn"]
    except PermissionDeniedError:
        yield create_tag("p.note", "Only the session's owner can list the runs.")
        return
    runs = all_runs[:MAX_LISTED_RUNS]
    model_tags = {run.metadata.model_tag if run.metadata else "" for run in runs}
    if len(model_tags) == 1 and all(model_tags):
        yield create_tag("p", f"Every run has the model tag {min(model_tags)}.")
    if runs:
        records = [_build_run_row(session, run, len(model_tags) > 1) for run in runs]
        names, rows = format_rows(align_records(records, ""))
        headers = [format_label(session, name) for name in names]
        yield create_page_tables(headers, rows, is_compact=True)
    if len(runs) < len(all_runs):
        text = (
            f"These are the first {len(runs):,} runs. `steelyard report --csv runs` has them all."
        )
        yield create_tag("p.note", text)
    yield _render_remarks(all_runs)


def render_history_section(session: Session) -> Iterator[Content]:
    """Yield the changes to the spec, the table and the runs."""
    entries = session.list_history()
    # The first entry is the session's creation.
    if len(entries) > 1 or session.kind.has_simulator:
        yield create_tag("h2", "Changes and exclusions")
        items = (
            create_tag("li", create_tag("small", f"{x.time:{TIME_FORMAT}}"), x.description)
            for x in entries
        )
        yield create_tag("ol", items)


def _render_share(estimate: Estimate) -> Content:
    width = f"width: {min(max(estimate.value, 0), 1):.0%}"
    return [format_share(estimate), create_tag("span.bar", create_tag("span", style=width))]


def _build_run_row(session: Session, run: Evaluation, shows_model_tag: bool) -> Record:
    """Leave out the outputs that the spec does not use: a run can have a thousand."""
    used_names = {*session.message.study.accuracy, *session.decoder.objective_names}
    unused_names = run.outputs.keys() - used_names - run.inputs.keys()
    row = {name: x for name, x in build_run_row(run).items() if name not in unused_names}
    trailing: Record = {}
    if run.metadata and run.metadata.duration_seconds is not None:
        trailing["duration (s)"] = run.metadata.duration_seconds
    if run.metadata and shows_model_tag:
        trailing["model tag"] = run.metadata.model_tag
    return merge_columns({}, row, trailing)


def _render_remarks(runs: Sequence[Evaluation]) -> Content:
    remarks = [_shorten_remark(text) for run in runs for text in format_run_remarks(run)]
    return create_tag("ul.compact", create_tags("li", remarks)) if remarks else None


def _shorten_remark(text: str) -> str:
    """Return the first line and the last, which is where a traceback names the error."""
    first_line, *other_lines = text.strip().splitlines()
    return " … ".join(line[:MAX_REMARK_LINE_LENGTH] for line in [first_line, *other_lines[-1:]])
