"""The benchmark's Markdown tables."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean, mean

from benchmarks.surrogate.hypervolume import HYPERVOLUME_PROBLEMS, PEER_RUN_COUNT
from benchmarks.tables.report import format_markdown_table
from benchmarks.uncertainty.records import Results

Rows = Sequence[Mapping[str, float]]


def _compute_coverage(rows: Rows) -> float:
    return sum(row["covered"] for row in rows) / sum(row["count"] for row in rows)


def _compute_error_ratio(rows: Rows, baselines: Rows) -> float:
    pairs = zip(rows, baselines, strict=True)
    return geometric_mean(row["rmse"] / baseline["rmse"] for row, baseline in pairs)


def format_accuracy(ours: Results, baseline: Results, groups: Mapping[str, str]) -> str:
    """Tabulate by group and run count. `groups` maps each problem's name to its group."""
    run_counts = sorted({run_count for name, run_count, _ in ours if name in groups})

    def select_keys(names: Sequence[str], run_count: int) -> list[tuple[str, int, int]]:
        return [key for key in ours if key[0] in names and key[1] == run_count]

    def format_row(label: str, names: Sequence[str]) -> list[str]:
        coverages, ratios = [], []
        for run_count in run_counts:
            keys = select_keys(names, run_count)
            rows, baselines = [ours[key] for key in keys], [baseline[key] for key in keys]
            coverages.append(f"{_compute_coverage(rows):.0%} ({_compute_coverage(baselines):.0%})")
            ratios.append(f"{_compute_error_ratio(rows, baselines):.2g}")
        return [label, *coverages, *ratios]

    rows = [
        format_row(label, [name for name, group in groups.items() if group == label])
        for label in dict.fromkeys(groups.values())
    ]
    header = [f"{title}, {count} runs" for title in ("Coverage", "Error") for count in run_counts]
    return format_markdown_table(["Output", *header], [*rows, format_row("Pooled", list(groups))])


def format_subsets(results: Results) -> str:
    """Compare the smallest subset size with the largest, for each function."""
    sizes, rows = sorted({size for _, size in results}), []
    for name in dict.fromkeys(name for name, _ in results):
        subset, whole = [results[name, sizes[0]]], [results[name, sizes[-1]]]
        coverages = [f"{_compute_coverage(each):.0%}" for each in (subset, whole)]
        rows.append([name, f"{_compute_error_ratio(subset, whole):.2f}", *coverages])
    header = ["Function", "Error ratio", *(f"Coverage, {size}" for size in sizes)]
    return format_markdown_table(header, rows)


def format_hypervolumes(curves: Results) -> str:
    rows, ratios = [], []
    for name, problem in HYPERVOLUME_PROBLEMS.items():
        counts = [
            len(curve) + (curve[-1] < problem.peer_hypervolume)
            for key, curve in curves.items()
            if key[0] == name
        ]
        cells = [f"over {PEER_RUN_COUNT}" if n > PEER_RUN_COUNT else str(n) for n in counts]
        ratio = mean(counts) / PEER_RUN_COUNT
        if not problem.is_reference_given:
            ratios.append(ratio)
        rows.append([name, f"{problem.peer_hypervolume:,}", ", ".join(cells), f"{ratio:.2f}"])
    rows.append(["Pooled", "", "", f"{geometric_mean(ratios):.2f}"])
    return format_markdown_table(["Problem", "Optuna's", "Our runs, by seed", "Ratio"], rows)
