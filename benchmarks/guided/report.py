"""The benchmark's Markdown tables and plot."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.ratios import (
    MethodComparison,
    RegretCurves,
    compute_geometric_mean,
    compute_paired_difference,
    compute_pooled_ratio,
)
from benchmarks.tables.report import REGRET_FLOOR, format_markdown_table

from .records import Trials
from .trials import INITIAL_RUN_COUNT, RUN_COUNT, Trial


def compute_regret_curves(trials: list[Trial]) -> RegretCurves:
    """Return curves whose entry [seed, n] is the regret of the best of the first n runs."""
    return np.minimum.accumulate([[np.inf, *trial.regrets] for trial in trials], axis=1)


def format_runs_to_target(ours: Trials, baseline: Trials) -> str:
    comparisons = {
        name: MethodComparison(
            compute_regret_curves(ours[name]), compute_regret_curves(baseline[name]), REGRET_FLOOR
        )
        for name in baseline
    }
    rows: list[list[object]] = [
        [
            name,
            len(comparison.baseline_curves),
            _format_regrets(comparison.our_curves),
            _format_regrets(comparison.baseline_curves),
            *comparison.count_answers(),
        ]
        for name, comparison in comparisons.items()
    ]
    regrets = f"Our regret at {RUN_COUNT // 2} / {RUN_COUNT} runs"
    table = format_markdown_table(
        ["Problem", "Seeds", regrets, "Baseline's", "Our runs", "Baseline's runs"], rows
    )
    budget_fraction = compute_geometric_mean(
        [comparison.count_answers()[0] / RUN_COUNT for comparison in comparisons.values()]
    )
    return (
        f"{table}\n\nPooled, we need {budget_fraction:.2f} of the {RUN_COUNT} runs, and "
        f"{compute_pooled_ratio(list(comparisons.values())):.2f} of the baseline's runs."
    )


def format_regret_and_time(ours: Trials, baseline: Trials) -> str:
    groups = {name: (ours[name], baseline[name]) for name in baseline}
    groups["pooled"] = (_flatten_trials(ours), _flatten_trials(baseline))
    rows = []
    for name, (our_trials, baseline_trials) in groups.items():
        final_regrets = [_get_final_regrets(our_trials), _get_final_regrets(baseline_trials)]
        differences = [
            f"{compute_paired_difference(a, b):+.3f}" for a, b in zip(*final_regrets, strict=True)
        ]
        seconds = [
            compute_geometric_mean([trial.seconds for trial in group])
            for group in (our_trials, baseline_trials)
        ]
        times = [*(f"{each:.1f}" for each in seconds), f"{seconds[0] / seconds[1]:.3f}"]
        rows.append([name, *differences, *times])
    header = [
        "Best run, ours minus baseline's",
        "Recommended run, ours minus baseline's",
        "Our seconds",
        "Baseline's",
    ]
    return format_markdown_table(["Problem", *header, "Ratio"], rows)


def plot_regret_curves(methods: Mapping[str, Trials], path: Path) -> None:
    figure = Figure(figsize=(10.5, 3.4), layout="constrained")
    problems = list(next(iter(methods.values())))
    for axes, name in zip(figure.subplots(1, len(problems), sharey=True), problems, strict=True):
        for label, trials in methods.items():
            mean = compute_regret_curves(trials[name]).mean(0).clip(min=1e-3)
            axes.plot(mean, label=f"{label}, {len(trials[name])} seeds")
        axes.axhline(REGRET_FLOOR, color="0.7", linewidth=0.8, zorder=0)
        axes.set(
            title=name,
            xlabel="runs",
            yscale="log",
            xlim=(INITIAL_RUN_COUNT, RUN_COUNT),
            ylim=(8e-4, 1),
        )
    figure.supylabel("mean regret of the best run", fontsize="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=110)


def _flatten_trials(trials: Trials) -> list[Trial]:
    return [trial for each in trials.values() for trial in each]


def _get_final_regrets(trials: list[Trial]) -> tuple[RegretCurves, RegretCurves]:
    return compute_regret_curves(trials)[:, -1], np.array(
        [trial.recommended[-1] for trial in trials]
    )


def _format_regrets(regrets: RegretCurves) -> str:
    return f"{regrets[:, RUN_COUNT // 2].mean():.3f} / {regrets[:, RUN_COUNT].mean():.3f}"
