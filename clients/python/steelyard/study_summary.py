"""A simulator study's runs, accuracy and sensitivity, for the terminal and the report."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from steelyard.backoff import iterate_retry_delays
from steelyard.errors import PermissionDeniedError
from steelyard.formatting import format_number
from steelyard.labels import format_label, format_percent
from steelyard.session import Session
from steelyard.tabular import Record, merge_columns
from steelyard.types import Estimate, Evaluation, SensitivityIndices
from steelyard.v1.session_pb2 import Study

STUDY_TIMEOUT_SECONDS = 30.0
# Below this R², the leave-one-out error exceeds 45% of the output's standard deviation.
MIN_ACCEPTABLE_R_SQUARED = 0.8
SENSITIVITY_LEGEND = (
    "Each figure is a total Sobol index, with its 90% interval: the share of an objective's "
    "variance that an input causes, alone or with others. The sum can exceed 100%."
)


class OutputAccuracy(NamedTuple):
    """The leave-one-out accuracy of one output. `warning` is None unless it is poor."""

    name: str
    text: str
    warning: str | None


def load_study(session: Session, timeout: float = STUDY_TIMEOUT_SECONDS) -> Study:
    """Refresh `session`, and return its diagnostics once they cover every successful run.

    A worker recomputes them after each run. After `timeout` seconds the latest are returned.
    """
    success_count = 0
    if session.kind.has_individual_runs:
        with suppress(PermissionDeniedError):
            runs = session.evaluations()
            success_count = sum(run.state == "succeeded" and not run.excluded for run in runs)
    deadline, delays = time.monotonic() + timeout, iterate_retry_delays()
    while session.refresh().message.study.run_count < success_count and time.monotonic() < deadline:
        time.sleep(next(delays))
    return session.message.study


def build_run_row(run: Evaluation) -> Record:
    """Return a run's id, state and values."""
    leading = {"run": run.id, "state": "excluded" if run.excluded else run.state}
    return merge_columns(leading, run.inputs | run.outcomes | run.outputs, {})


def format_run_remarks(run: Evaluation) -> Iterator[str]:
    """Yield a sentence for a run's failure, for its exclusion, and for each of its notes."""
    if run.failure:
        yield f"{run.id} failed: {run.failure}"
        if run.metadata and run.metadata.output_directory:
            host = f" on {run.metadata.host}" if run.metadata.host else ""
            yield f"The files of {run.id} are in {run.metadata.output_directory}{host}."
    if run.excluded:
        yield f"{run.id} is excluded: {run.exclusion_reason or 'no reason was given.'}"
    for note in run.notes:
        yield f"{run.id}: {note}"


def summarize_accuracy(session: Session, study: Study) -> list[OutputAccuracy]:
    """Return the accuracy of each output of the surrogate, by name."""
    summaries = []
    for name, accuracy in sorted(study.accuracy.items()):
        label, rmse = format_label(session, name), format_number(accuracy.rmse)
        text = f"Cross-validated error of {label}: {rmse} (R² {accuracy.r_squared:.3f})"
        warning = None
        if not accuracy.r_squared >= MIN_ACCEPTABLE_R_SQUARED:
            warning = (
                f"Predictions of {label} are poor: they explain "
                f"{format_percent(max(0.0, accuracy.r_squared))} of its variation between runs. "
                "Add runs, or confirm a design by running it, before you rely on them."
            )
        summaries.append(OutputAccuracy(name, text, warning))
    return summaries


def get_convergence_label(session: Session) -> str:
    """Return the name of the quantity in `Study.convergence`."""
    names = session.decoder.objective_names
    return f"best {format_label(session, names[0])}" if len(names) == 1 else "hypervolume"


def sort_inputs_by_effect(indices: SensitivityIndices) -> list[str]:
    """Return the inputs, in descending order of their largest effect on any objective."""
    largest_effects: dict[str, float] = {}
    for effects in indices.values():
        for name, effect in effects.items():
            largest_effects[name] = max(effect.value, largest_effects.get(name, 0.0))
    return sorted(largest_effects, key=largest_effects.__getitem__, reverse=True)


def format_share(estimate: Estimate) -> str:
    """Return text such as "40% (31% to 52%)". An interval of one text is left out."""
    value, low, high = map(format_percent, estimate)
    return value if low == high else f"{value} ({low} to {high})"
