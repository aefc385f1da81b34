"""Plots of the regret curves, for the docs."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.ratios import RegretCurves
from benchmarks.search.held_out_problems import HELD_OUT_TASKS
from benchmarks.search.problems import PAPER_TASKS
from benchmarks.search.report import AUTHORS_RESULTS, REGRET_FLOOR
from benchmarks.search.runs import (
    COMPARED_METHODS,
    DEFAULT_METHOD,
    ERROR_RATES,
    METHODS,
    MONOTONIC_METHOD,
    PAPER_METHOD,
    RunStore,
)
from benchmarks.search.sessions import MENU_INTERVAL, MENU_SIZES

LINE_STYLES = ("-", "--", ":")


class Series(NamedTuple):
    """One line of a plot. `curves` has a column for every `answer_interval` answers."""

    method: str
    curves: RegretCurves
    label_suffix: str = ""
    line_style: str = "-"
    answer_interval: int = 1


def save_figures(store: RunStore, output_directory: Path) -> None:
    """Write all figures as PNG files."""
    variants = [method for method in METHODS if method not in (DEFAULT_METHOD, MONOTONIC_METHOD)]
    loaders = {
        "default": partial(_load_method_series, store, COMPARED_METHODS),
        "held_out": partial(_load_method_series, store, COMPARED_METHODS),
        "variants": partial(_load_method_series, store, variants),
        "monotonicity": partial(_load_method_series, store, (PAPER_METHOD, MONOTONIC_METHOD)),
        "noise": partial(_load_noise_series, store),
        "menus": partial(_load_menu_series, store, 0.0),
        "menus_noisy": partial(_load_menu_series, store, 0.15),
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, load_series in loaders.items():
        tasks = HELD_OUT_TASKS if name == "held_out" else PAPER_TASKS
        figure = _create_figure(tasks, load_series, mark_authors=name == "default")
        figure.savefig(output_directory / f"search_{name}.png", dpi=90)


def _load_method_series(store: RunStore, methods: Sequence[str], task: str) -> Iterator[Series]:
    return (Series(method, store.load_curves(method, task)) for method in methods)


def _load_noise_series(store: RunStore, task: str) -> Iterator[Series]:
    for method in COMPARED_METHODS:
        for error_rate, line_style in zip(ERROR_RATES, LINE_STYLES, strict=True):
            curves = store.load_curves(method, task, error_rate)
            yield Series(method, curves, f", {error_rate:.0%} noise", line_style)


def _load_menu_series(store: RunStore, error_rate: float, task: str) -> Iterator[Series]:
    for method in COMPARED_METHODS:
        curves_by_size = store.load_curves(method, task, error_rate, "menus").transpose(2, 0, 1)
        for curves, size, line_style in zip(curves_by_size, MENU_SIZES, LINE_STYLES, strict=True):
            yield Series(method, curves, f", menu of {size}", line_style, MENU_INTERVAL)


def _create_figure(
    tasks: Collection[str], load_series: Callable[[str], Iterator[Series]], mark_authors: bool
) -> Figure:
    row_count = 1 if len(tasks) <= 4 else 2
    figure = Figure(figsize=(11, 2.6 * row_count + 0.5), layout="constrained")
    subplots = figure.subplots(row_count, len(tasks) // row_count)
    for axes, task in zip(subplots.flat, tasks, strict=True):
        all_series = list(load_series(task))
        for series in all_series:
            _plot_median(axes, series, show_quartiles=len(all_series) <= 4)
        if mark_authors:
            axes.plot(*AUTHORS_RESULTS[task], "k*", markersize=9, label="authors' code")
        axes.set(title=task, xlabel="answers", yscale="log")
    figure.supylabel("median regret", fontsize="medium")
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=6, fontsize="small")
    return figure


def _plot_median(axes: Axes, series: Series, show_quartiles: bool) -> None:
    low, median, high = np.quantile(series.curves, [0.25, 0.5, 0.75], axis=0).clip(min=REGRET_FLOOR)
    answer_counts = series.answer_interval * np.arange(len(median))
    color, label = f"C{list(METHODS).index(series.method)}", series.method + series.label_suffix
    axes.plot(answer_counts, median, series.line_style, color=color, label=label)
    if show_quartiles:
        axes.fill_between(answer_counts, low, high, color=color, alpha=0.15, linewidth=0)
