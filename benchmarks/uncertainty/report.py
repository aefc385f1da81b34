"""The benchmark's Markdown tables and plot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.ratios import MethodComparison, RegretCurves, compute_pooled_ratio
from benchmarks.tables.report import format_markdown_table
from benchmarks.uncertainty.accuracy import CHECKPOINT_INTERVAL, ERROR_NAMES, SOBOL, SOBOL_BOTORCH
from benchmarks.uncertainty.records import Results

DEFAULT_METHOD = "front_variance"
LABELS = {
    SOBOL_BOTORCH: "Sobol, BoTorch's surrogate",
    SOBOL: "Sobol",
    "profile_ehvi": "Profile-EHVI",
    DEFAULT_METHOD: "Front variance",
}
# Errors below this value are interpolated linearly, because some are exactly zero.
LINEAR_THRESHOLD = 1e-4
COLORS = ("C3", "0.4", "C1", "C0")


def _get_problem_names(results: Results) -> list[str]:
    return list(dict.fromkeys(key[0] for key in results))


def _interpolate_curves(results: Results, problem: str, method: str, error: str) -> RegretCurves:
    """Return errors (seeds, runs + 1): log-linear interpolated checkpoints, infinite before."""
    errors = [each[error] for key, each in results.items() if key[:2] == (problem, method)]
    logs = np.log1p(np.array(errors) / LINEAR_THRESHOLD)
    counts = CHECKPOINT_INTERVAL * np.arange(1, logs.shape[1] + 1)
    interpolated = [np.interp(np.arange(counts[-1] + 1), counts, row, left=np.inf) for row in logs]
    return LINEAR_THRESHOLD * np.expm1(interpolated)


def _format_runs_to_target(results: Results, baseline: str) -> str:
    rows, problems = [], _get_problem_names(results)
    for error in ERROR_NAMES:
        comparisons = [
            MethodComparison(
                _interpolate_curves(results, each, DEFAULT_METHOD, error),
                _interpolate_curves(results, each, baseline, error),
            )
            for each in problems
        ]
        counts = ["{} / {}".format(*comparison.count_answers()) for comparison in comparisons]
        rows.append([error, *counts, f"{compute_pooled_ratio(comparisons):.2f}"])
    return format_markdown_table(
        [f"Runs, ours / {LABELS[baseline]}", *problems, "Pooled ratio"], rows
    )


def _format_errors(results: Results, methods: Sequence[str]) -> str:
    """Tabulate the mean errors at the run count and seed count that all `methods` have."""
    problems = _get_problem_names(results)
    shapes = [
        _interpolate_curves(results, problems[0], method, ERROR_NAMES[0]).shape
        for method in methods
    ]
    seeds, length = np.min(shapes, axis=0)

    def format_cell(problem: str, method: str, error: str) -> str:
        return (
            f"{_interpolate_curves(results, problem, method, error)[:seeds, length - 1].mean():.3g}"
        )

    rows = [
        [error, LABELS[method], *(format_cell(problem, method, error) for problem in problems)]
        for error in ERROR_NAMES
        for method in methods
    ]
    return format_markdown_table(
        [f"Error after {length - 1} runs, {seeds} seeds", "Runs from", *problems], rows
    )


def _format_times(times: Results, kind: str, header: list[str]) -> str:
    rows = [
        [*size, *(f"{seconds:.2g}" for seconds in measurements.values())]
        for (name, *size), measurements in times.items()
        if name == kind
    ]
    return format_markdown_table(header, rows)


def format_tables(results: Results, times: Results) -> str:
    sizes = ["Objectives", "Runs"]
    sections = [
        _format_runs_to_target(results, SOBOL),
        _format_runs_to_target(results, SOBOL_BOTORCH),
        _format_errors(results, [SOBOL_BOTORCH, SOBOL, DEFAULT_METHOD]),
        _format_errors(results, list(LABELS)),
        _format_times(
            times, "proposals", ["Acquisition", *sizes, "Batch size", "Fit", "One", "Batch"]
        ),
        _format_times(times, "updates", [*sizes, "First fit", "Step"]),
    ]
    return "\n\n".join(sections)


def plot_error_curves(results: Results, path: Path) -> None:
    problems = _get_problem_names(results)
    figure = Figure(figsize=(3 * len(problems), 5.4), layout="constrained")
    axes = figure.subplots(len(ERROR_NAMES), len(problems), sharex=True)
    for row, error in zip(axes, ERROR_NAMES, strict=True):
        row[0].set_ylabel(f"{error} error")
        for panel, problem in zip(row, problems, strict=True):
            for (method, label), color in zip(LABELS.items(), COLORS, strict=True):
                curves = _interpolate_curves(results, problem, method, error)[
                    :, CHECKPOINT_INTERVAL:
                ]
                runs = CHECKPOINT_INTERVAL + np.arange(curves.shape[1])
                panel.semilogy(runs, curves.mean(0), color=color, label=label)
                band = np.quantile(curves, [0.25, 0.75], axis=0)
                panel.fill_between(runs, *band, color=color, alpha=0.15, linewidth=0)
                if method in (SOBOL, SOBOL_BOTORCH):
                    panel.axhline(curves[:, -1].mean(), color=color, linestyle=":")
    for top, bottom, problem in zip(*axes, problems, strict=True):
        top.set_title(problem)
        bottom.set_xlabel("runs")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=90)
