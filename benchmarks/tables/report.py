"""The benchmark's results as Markdown tables and a plot."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from benchmarks.people import (
    TYPICAL_SHARPNESS,
    UTILITY_FAMILIES,
    format_sharpness,
    get_utility_family,
)
from benchmarks.ratios import (
    MethodComparison,
    RegretCurves,
    compute_geometric_mean,
    compute_paired_difference,
    compute_pooled_ratio,
)
from benchmarks.tables.methods import normalize_table

Comparisons = Mapping[tuple[str, float], MethodComparison]
"""The comparison for each table name and sharpness."""

COMPARED_SHARPNESS_LEVELS = (TYPICAL_SHARPNESS, math.inf)
REGRET_FLOOR = 0.01
CHECKPOINTS = (5, 10, 20)
_REGRET_HEADERS = ("Our regret at 5 / 10 / 20", "BoTorch's")


def format_markdown_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Return a Markdown table whose cells are formatted with `str`."""
    names = list(header)
    lines: list[Iterable[object]] = [names, ["---"] * len(names), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def format_checkpoint_regrets(curves: RegretCurves) -> str:
    """Return the mean regret after each of `CHECKPOINTS` answers."""
    return " / ".join(f"{curves[:, count].mean():.3f}" for count in CHECKPOINTS)


def format_regrets_by_sharpness(curves: Mapping[tuple[str, float], RegretCurves]) -> str:
    """Return our mean regret, with its standard error, over all tables and people."""
    answer_counts, rows = (5, 10, 15, 25), []
    for sharpness in sorted({sharpness for _, sharpness in curves}):
        pooled = np.concatenate([value for key, value in curves.items() if key[1] == sharpness])
        means, errors = pooled.mean(0), pooled.std(0, ddof=1) / math.sqrt(len(pooled))
        cells = [f"{means[count]:.3f} ± {errors[count]:.3f}" for count in answer_counts]
        rows.append([format_sharpness(sharpness), *cells])
    return format_markdown_table(["People", *(f"{count} answers" for count in answer_counts)], rows)


def format_pooled_ratios(comparisons: Comparisons) -> str:
    groups = {
        format_sharpness(rate): [value for key, value in comparisons.items() if key[1] == rate]
        for rate in COMPARED_SHARPNESS_LEVELS
    }
    groups["both"] = list(comparisons.values())
    rows = [
        [name, f"{compute_pooled_ratio(group):.2f}", f"{_compute_budget_fraction(group):.2f}"]
        for name, group in groups.items()
    ]
    return format_markdown_table(["People", "Our answers / BoTorch's", "Our answers / 20"], rows)


def format_results_by_table(comparisons: Comparisons) -> str:
    rows = [
        [
            name,
            format_sharpness(sharpness),
            *comparison.count_answers(),
            format_checkpoint_regrets(comparison.our_curves),
            format_checkpoint_regrets(comparison.baseline_curves),
        ]
        for (name, sharpness), comparison in comparisons.items()
    ]
    header = ["Table", "People", "Our answers", "BoTorch's", *_REGRET_HEADERS]
    return format_markdown_table(header, rows)


def format_results_by_family(comparisons: Comparisons) -> str:
    our_curves = np.stack([comparison.our_curves for comparison in comparisons.values()])
    baseline_curves = np.stack([comparison.baseline_curves for comparison in comparisons.values()])
    families = np.array([get_utility_family(index) for index in range(our_curves.shape[1])])
    rows = []
    for family in (family for family in UTILITY_FAMILIES if family in families):
        ours = np.concatenate(our_curves[:, families == family])
        baseline = np.concatenate(baseline_curves[:, families == family])
        last = CHECKPOINTS[-1]
        difference = compute_paired_difference(ours[:, last], baseline[:, last])
        regrets = map(format_checkpoint_regrets, (ours, baseline))
        rows.append([family, *regrets, f"{difference:+.3f}"])
    return format_markdown_table(["Utility", *_REGRET_HEADERS, "Difference at 20"], rows)


def format_timings(tables: Mapping[str, Tensor], timings: Mapping[str, Mapping[str, float]]) -> str:
    speedups = {name: times["botorch"] / times["steelyard"] for name, times in timings.items()}
    rows: list[list[object]] = []
    for name, table in tables.items():
        sizes = (*table.shape, len(normalize_table(table)[0]))
        rows.append([name, *sizes, *timings[name].values(), f"{speedups[name]:.0f}x"])
    rows.append(["pooled", *[""] * 5, f"{compute_geometric_mean(list(speedups.values())):.0f}x"])
    header = ["Table", "Rows", "Objectives", "Non-dominated", "Ours, ms", "BoTorch, ms", "Speedup"]
    return format_markdown_table(header, rows)


def plot_regret_curves(comparisons: Comparisons, tables: Mapping[str, Tensor], path: Path) -> None:
    column_count = min(3, len(tables))
    row_count = math.ceil(len(tables) / column_count)
    figure = Figure(figsize=(3.6 * column_count, 2.8 * row_count + 0.4), layout="constrained")
    for index, (name, table) in enumerate(tables.items(), start=1):
        axes = figure.add_subplot(row_count, column_count, index, yscale="log", ylim=(8e-4, 1.5))
        for sharpness, style in zip(COMPARED_SHARPNESS_LEVELS, ("-", "--"), strict=True):
            comparison, noise = comparisons[name, sharpness], format_sharpness(sharpness)
            for method, curves, color in (
                ("Steelyard", comparison.our_curves, "C0"),
                ("BoTorch", comparison.baseline_curves, "C1"),
            ):
                mean = curves.mean(0).clip(min=1e-3)
                axes.plot(mean, style, color=color, label=f"{method}, {noise}")
        axes.axhline(REGRET_FLOOR, color="0.7", linewidth=0.8, zorder=0)
        axes.set(title=f"{name}, {table.shape[1]} objectives", xlabel="answers")
    figure.supylabel("mean normalized regret (clipped at 0.001)", fontsize="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path, dpi=110)


def _compute_budget_fraction(comparisons: list[MethodComparison]) -> float:
    fractions = [
        comparison.count_answers()[0] / (comparison.baseline_curves.shape[1] - 1)
        for comparison in comparisons
    ]
    return compute_geometric_mean(fractions)
