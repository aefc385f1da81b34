"""The benchmark's results as Markdown tables."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from benchmarks.advice.trials import (
    COIN,
    COMPARED_QUERY_COUNT,
    EXPLANATION_CHECKPOINTS,
    MAX_QUERY_COUNT,
    OPTION_COUNTS,
    PAIRS,
    RANDOM_QUERY_COUNT,
    RANKING,
    RIGHT_HAND,
    STOPPING_CONFIDENCE,
    Record,
)
from benchmarks.people import TYPICAL_SHARPNESS, format_sharpness, get_utility_family
from benchmarks.ratios import MethodComparison, RegretCurves, compute_pooled_ratio
from benchmarks.tables.report import REGRET_FLOOR, format_checkpoint_regrets, format_markdown_table
from steelyard_engine.advice import AdviceConfig

Records = Sequence[Record]

REGRET_TOLERANCE = AdviceConfig().regret_tolerance
CONFIDENCE_BIN_EDGES = (0.0, 0.3, 0.5, 0.7, 0.8, STOPPING_CONFIDENCE, 1.01)


def format_stopping_results(records: Records) -> str:
    rows = []
    for name, group in _group_pair_records(records).items():
        confidence, _, regret = np.array([record["advice"][-1] for record in group]).T
        is_stopped = confidence >= STOPPING_CONFIDENCE
        answer_counts = np.array([len(record["advice"]) for record in group]) - is_stopped
        accuracy = _format_proportion(regret[is_stopped] <= REGRET_TOLERANCE)
        rows.append([name, len(group), is_stopped.sum(), int(np.median(answer_counts)), accuracy])
    header = ["People", "Count", f"Stopped by {MAX_QUERY_COUNT}", "Median answers", "Within 5%"]
    return format_markdown_table(header, rows)


def format_random_results(random_records: Records, records: Records) -> str:
    """Return how often random answers lead to the advice to stop, or are reported as random."""
    rows = []
    for name, sharpness in (("a coin", COIN), ("always the right-hand option", RIGHT_HAND)):
        group = [record for record in random_records if float(record["sharpness"]) == sharpness]
        is_stopped = np.array([record["advice"][-1][0] >= STOPPING_CONFIDENCE for record in group])
        is_reported = np.array([not record["has_signal"] for record in group])
        rows.append([name, len(group), *map(_format_proportion, (is_stopped, is_reported))])
    header = ["Answers", "Count", f"Stopped by {RANDOM_QUERY_COUNT}", "Reported as no signal"]
    false_reports = _format_proportion(np.array([not record["has_signal"] for record in records]))
    table = format_markdown_table(header, rows)
    return f"{table}\n\nPeople with a utility who end with that report: {false_reports}."


def bin_advice(records: Records) -> list[NDArray[np.float64]]:
    """Return (confidence, expected regret, true regret) of the menus in each confidence bin."""
    menus = np.array([menu for record in records for menu in record["advice"]])
    confidence = menus[:, 0]
    masks = [
        (low <= confidence) & (confidence < high) for low, high in pairwise(CONFIDENCE_BIN_EDGES)
    ]
    return [menus[mask] for mask in masks if mask.any()]


def format_calibration(records: Records) -> str:
    rows = []
    for menus in bin_advice(records):
        confidence, expected, actual = menus.mean(0)
        frequency = (menus[:, 2] <= REGRET_TOLERANCE).mean()
        rows.append(
            [
                len(menus),
                f"{confidence:.0%}",
                f"{frequency:.0%}",
                f"{expected:.3f}",
                f"{actual:.3f}",
            ]
        )
    header = ["Menus", "Confidence", "Within 5%", "Expected regret", "True regret"]
    return format_markdown_table(header, rows)


def format_interval_coverage(records: Records) -> str:
    groups = {name: (group, slice(None)) for name, group in _group_pair_records(records).items()}
    for index, answer_count in enumerate(EXPLANATION_CHECKPOINTS):
        groups[f"after {answer_count} answers"] = (groups["all"][0], slice(index, index + 1))
    rows = []
    for name, (group, checkpoints) in groups.items():
        rates, importances = (
            [result for record in group for step in record[key][checkpoints] for result in step]
            for key in ("rates", "importances")
        )
        is_covered, bound_ratios = np.array([rate for rate in rates if rate]).T
        rows.append(
            [
                name,
                len(rates),
                f"{len(is_covered) / len(rates):.0%}",
                f"{is_covered.mean():.0%}",
                f"{1 / np.median(bound_ratios):.0f}x",
                f"{np.mean(importances, axis=0)[0]:.0%}",
            ]
        )
    header = ["People", "Rates", "Reported", "Rate covered", "Median high / low"]
    return format_markdown_table([*header, "Importance covered"], rows)


def format_conflict_detection(records: Records) -> str:
    tested = [record for record in records if "is_detected" in record]
    detection_rate = _format_proportion(np.array([record["is_detected"] for record in tested]))
    false_positives = np.mean([record["false_positives"] for record in tested])
    header = ["People", "Detection rate", f"False positives per {COMPARED_QUERY_COUNT} answers"]
    return format_markdown_table(header, [[len(tested), detection_rate, f"{false_positives:.2f}"]])


def collect_curves_by_format(records: Records) -> dict[str, dict[str, RegretCurves]]:
    """Return typical curves by answer format and table, of the people who used every format."""
    curves = {
        (record["person"], record["answer_format"]): record["regrets"][: COMPARED_QUERY_COUNT + 1]
        for record in records
        if float(record["sharpness"]) == TYPICAL_SHARPNESS
    }
    people_by_table: dict[str, list[int]] = {}
    for record in records:
        if record["answer_format"] == RANKING:
            people_by_table.setdefault(record["table"], []).append(record["person"])
    return {
        answer_format: {
            table: np.array([curves[person, answer_format] for person in people])
            for table, people in people_by_table.items()
        }
        for answer_format in OPTION_COUNTS
    }


def format_query_ratios(records: Records) -> str:
    rows = []
    for answer_format, comparisons in _compare_formats_with_pairs(records).items():
        ratio = f"{compute_pooled_ratio(list(comparisons.values())):.2f}"
        curves = np.concatenate([comparison.our_curves for comparison in comparisons.values()])
        is_solved = curves <= REGRET_FLOOR
        query_counts = np.where(is_solved.any(1), is_solved.argmax(1), curves.shape[1])
        results = [f"{query_counts.mean():.1f}", format_checkpoint_regrets(curves)]
        rows.append([answer_format, "1" if answer_format == PAIRS else ratio, *results])
    header = ["Answers", "Queries / pairs'", "Mean to solve", "Regret at 5 / 10 / 20"]
    return format_markdown_table(header, rows)


def format_query_counts_by_table(records: Records) -> str:
    comparisons = _compare_formats_with_pairs(records)
    rows = [
        [table, *(comparisons[name][table].count_answers()[0] for name in OPTION_COUNTS)]
        for table in comparisons[PAIRS]
    ]
    return format_markdown_table(["Table", *OPTION_COUNTS], rows)


def _compare_formats_with_pairs(records: Records) -> dict[str, dict[str, MethodComparison]]:
    curves = collect_curves_by_format(records)
    return {
        answer_format: {
            table: MethodComparison(curves[answer_format][table], pair_curves, REGRET_FLOOR)
            for table, pair_curves in curves[PAIRS].items()
        }
        for answer_format in curves
    }


def _group_pair_records(records: Records) -> dict[str, list[Record]]:
    pair_records = [record for record in records if record["answer_format"] == PAIRS]
    groups = {"all": pair_records}
    for record in pair_records:
        groups.setdefault(format_sharpness(float(record["sharpness"])), []).append(record)
    for record in pair_records:
        groups.setdefault(get_utility_family(record["person"]), []).append(record)
    return groups


def _format_proportion(outcomes: NDArray[np.bool_]) -> str:
    """Return the fraction of true `outcomes` with its 95% Wilson interval."""
    if not len(outcomes):
        return ""
    low, high = binomtest(int(outcomes.sum()), len(outcomes)).proportion_ci(method="wilson")
    return f"{outcomes.mean():.0%} ({low:.0%} to {high:.0%})"
