"""The benchmark's results as Markdown tables."""

from collections.abc import Mapping

import numpy as np

from benchmarks.ratios import (
    AverageFunction,
    MethodComparison,
    RegretCurves,
    compute_geometric_mean,
    compute_paired_difference,
    compute_pooled_ratio,
    count_answers_to_target,
)
from benchmarks.search.held_out_problems import HELD_OUT_TASKS
from benchmarks.search.problems import PAPER_TASKS
from benchmarks.search.runs import (
    DEFAULT_METHOD,
    ERROR_RATES,
    MENU_ERROR_RATES,
    METHODS,
    PAPER_METHOD,
    RunStore,
)
from benchmarks.search.sessions import MENU_INTERVAL, MENU_SIZES
from benchmarks.tables.report import format_markdown_table

Timings = Mapping[str, Mapping[str, float]]

# The answer count and median final regret of the code of Huber et al., interactive over objectives.
AUTHORS_RESULTS = {
    "DTLZ7": (62, 0.0051),
    "DTLZ2": (70, 0.0003),
    "WFG3": (80, 1.89),
    "Car Cab": (66, 0.029),
}
# The accuracy of the best known utilities. A smaller regret counts as zero.
REGRET_FLOOR = 1e-5
CASE_GROUPS = {
    "no noise": [(task, 0.0) for task in PAPER_TASKS],
    "15% noise": [(task, 0.15) for task in PAPER_TASKS],
    "30% noise": [(task, 0.3) for task in PAPER_TASKS],
    "held out": [(task, 0.0) for task in HELD_OUT_TASKS],
}


def format_report(store: RunStore, timings: Timings, menu_answer_count: int) -> str:
    """Return all tables. Menus are compared after `menu_answer_count` answers."""
    sections = {
        "The default and the authors' code": _format_authors_table(store),
        "The default and the paper's prior, pooled": _format_pooled_table(store),
        "The default and the paper's prior, by problem": _format_task_table(store),
        "The paper's variants": _format_variant_table(store),
        "Menus": _format_menu_table(store, menu_answer_count),
        "Cost of a query": _format_timing_table(timings),
        "Cost of the benchmark": _format_cost_table(store),
    }
    return "\n\n".join(f"## {title}\n\n{table}" for title, table in sections.items())


def _format_authors_table(store: RunStore) -> str:
    rows: list[list[object]] = []
    ratios = []
    for task, (authors_count, target) in AUTHORS_RESULTS.items():
        curves = store.load_curves(DEFAULT_METHOD, task)
        our_count = count_answers_to_target(np.median(curves, axis=0), target)
        ratios.append(our_count / authors_count)
        halfway_index = min(authors_count // 2, curves.shape[1] - 1)
        regrets = [_format_median_and_mean(curves[:, index]) for index in (halfway_index, -1)]
        answers = [_format_answer_count(our_count, curves), f"{ratios[-1]:.2f}"]
        rows.append([task, len(curves), f"{target} after {authors_count}", *answers, *regrets])
    rows.append(["pooled", "", "", "", f"{compute_geometric_mean(ratios):.2f}", "", ""])
    header = ["Problem", "Seeds", "Authors' regret", "Our answers", "Ratio"]
    return format_markdown_table([*header, "Our regret halfway", "Our final regret"], rows)


def _format_pooled_table(store: RunStore) -> str:
    other_cases = [case for cases in list(CASE_GROUPS.values())[1:] for case in cases]
    rows = [
        [name, *_format_ratios(store, cases, np.median), *_format_ratios(store, cases, np.mean)]
        for name, cases in (CASE_GROUPS | {"noisy and held out": other_cases}).items()
    ]
    header = [
        f"{average}: ratio to {denominator}"
        for average in ("Medians", "Means")
        for denominator in ("run length", "its answers")
    ]
    return format_markdown_table(["Problems", *header], rows)


def _format_task_table(store: RunStore) -> str:
    rows = []
    for task, error_rate in (case for cases in CASE_GROUPS.values() for case in cases):
        comparison = _compare_methods(store, task, error_rate, np.median)
        ours, baseline = comparison.our_curves[:, -1], comparison.baseline_curves[:, -1]
        answers = _format_answer_count(comparison.count_answers()[0], comparison.our_curves)
        regrets = [_format_median_and_mean(ours), _format_median_and_mean(baseline)]
        difference = f"{compute_paired_difference(ours, baseline):+.2g}"
        rows.append([task, f"{error_rate:.0%}", len(ours), answers, *regrets, difference])
    header = ["Problem", "Noise", "Seeds", "Answers", "Default's final regret", "`paper` prior's"]
    return format_markdown_table([*header, "Difference of means"], rows)


def _format_variant_table(store: RunStore) -> str:
    cases = [(method, 0.0) for method in METHODS if method != DEFAULT_METHOD]
    cases += [(PAPER_METHOD, error_rate) for error_rate in ERROR_RATES[1:]]
    rows = []
    for method, error_rate in cases:
        final_regrets = [store.load_curves(method, task, error_rate)[:, -1] for task in PAPER_TASKS]
        cells = map(_format_median_and_mean, final_regrets)
        rows.append([method, f"{error_rate:.0%}", min(map(len, final_regrets)), *cells])
    return format_markdown_table(["Variant", "Noise", "Seeds", *PAPER_TASKS], rows)


def _format_menu_table(store: RunStore, answer_count: int) -> str:
    rows = []
    for method in (PAPER_METHOD, DEFAULT_METHOD):
        for error_rate in MENU_ERROR_RATES:
            row = [method, f"{error_rate:.0%}"]
            for task in PAPER_TASKS:
                regrets = store.load_curves(method, task, error_rate, "menus")
                means = regrets[:, answer_count // MENU_INTERVAL].mean(0)
                row.append(" / ".join(map(_format_regret, means)))
            rows.append(row)
    title = f"Menus of {' / '.join(map(str, MENU_SIZES))} after {answer_count} answers"
    return format_markdown_table([title, "Noise", *PAPER_TASKS], rows)


def _format_timing_table(timings: Timings) -> str:
    speedups: dict[str, list[float]] = {"single": [], "restarted": []}
    rows = []
    for task, timing in timings.items():
        row = [task, f"{timing['evaluations']:,.0f}", f"{timing['seconds']:.3f}"]
        for variant, values in speedups.items():
            seconds, evaluations = timing[f"{variant}_seconds"], timing[f"{variant}_evaluations"]
            values.append(seconds / timing["seconds"])
            row += [f"{evaluations:,.0f}", f"{seconds:.1f}", f"{values[-1]:.0f}x"]
        rows.append(row)
    single, restarted = map(compute_geometric_mean, speedups.values())
    rows.append(["pooled", "", "", "", "", f"{single:.0f}x", "", "", f"{restarted:.0f}x"])
    header = ["Problem", "Our evaluations", "Seconds"]
    for variant in ("One CMA-ES run", "With restarts"):
        header += [f"{variant}: evaluations", "Seconds", "Speedup"]
    return format_markdown_table(header, rows)


def _format_cost_table(store: RunStore) -> str:
    rows = []
    for method in METHODS:
        records = store.load_records(method).values()
        minutes = sum(record["seconds"] for record in records) / 60
        max_evaluations = max(record["evaluations"] for record in records)
        evaluations = f"{max_evaluations:,}" if max_evaluations else "front only"
        rows.append([method, len(records), f"{minutes:.1f}", evaluations])
    header = ["Method", "Runs", "Core-minutes", "Maximum evaluations per query"]
    return format_markdown_table(header, rows)


def _compare_methods(
    store: RunStore, task: str, error_rate: float, average: AverageFunction
) -> MethodComparison:
    ours = store.load_curves(DEFAULT_METHOD, task, error_rate)
    baseline = store.load_curves(PAPER_METHOD, task, error_rate)
    seed_count = min(len(ours), len(baseline))
    return MethodComparison(ours[:seed_count], baseline[:seed_count], REGRET_FLOOR, average)


def _format_ratios(
    store: RunStore, cases: list[tuple[str, float]], average: AverageFunction
) -> list[str]:
    """Return our answer count relative to the baseline's run length, and to its answer count."""
    comparisons = [_compare_methods(store, task, error_rate, average) for task, error_rate in cases]
    ratios = [
        comparison.count_answers()[0] / (comparison.baseline_curves.shape[1] - 1)
        for comparison in comparisons
    ]
    return [f"{compute_geometric_mean(ratios):.2f}", f"{compute_pooled_ratio(comparisons):.2f}"]


def _format_answer_count(answer_count: int, curves: RegretCurves) -> str:
    length = curves.shape[1] - 1
    return f"{answer_count} of {length}" if answer_count <= length else f"not in {length}"


def _format_median_and_mean(regrets: RegretCurves) -> str:
    return f"{_format_regret(np.median(regrets))} ({_format_regret(regrets.mean())})"


def _format_regret(regret: float) -> str:
    return np.format_float_positional(max(round(regret, 6), 0), 2, fractional=False, trim="-")
