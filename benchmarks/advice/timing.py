"""The process CPU time of advice, after 20 answers about five objectives."""

from collections.abc import Callable
from functools import partial

import torch

from benchmarks.advice.trials import (
    BEST_OF_FOUR,
    COMPARED_QUERY_COUNT,
    PAIRS,
    SimulatedPerson,
    run_elicitation,
)
from benchmarks.people import TYPICAL_SHARPNESS
from benchmarks.tables.report import format_markdown_table
from benchmarks.tables.timing import measure_call
from steelyard_engine.advice import (
    GroupAggregation,
    ScenarioOutcomes,
    advise,
    compute_scenario_utilities,
    explain,
)
from steelyard_engine.preference import Pair, UtilityPosterior, ask, fit, widen

# Each size is a row count and a scenario count.
PROBLEM_SIZES = ((2000, 32), (100_000, 5))


def measure_timing_table() -> str:
    """Return the time of each operation at each of `PROBLEM_SIZES`, as a Markdown table."""
    small, large = (_measure_operations(*size) for size in PROBLEM_SIZES)
    labels = [f"{rows:,} rows, {scenarios} scenarios" for rows, scenarios in PROBLEM_SIZES]
    rows = [[name, small[name], large[name]] for name in small]
    return format_markdown_table(["Milliseconds", *labels], rows)


def _measure_operations(row_count: int, scenario_count: int) -> dict[str, int]:
    generator = torch.manual_seed(row_count)
    costs = torch.rand(row_count, 5, generator=generator, dtype=torch.float64).log()
    costs /= costs.sum(1, keepdim=True)
    noise = torch.randn(row_count, scenario_count, 5, generator=generator)
    outcomes = costs[:, None] * (1 + 0.1 * noise)
    weights = torch.full((scenario_count,), 1 / scenario_count)
    scenarios = ScenarioOutcomes(outcomes.__getitem__, weights, 0.9)
    *_, (_, first) = run_elicitation(
        SimulatedPerson(costs, 2, TYPICAL_SHARPNESS), PAIRS, COMPARED_QUERY_COUNT
    )
    *_, (answers, second) = run_elicitation(
        SimulatedPerson(costs, 3, TYPICAL_SHARPNESS), BEST_OF_FOUR, COMPARED_QUERY_COUNT
    )
    candidates, pair = first.candidates, ask(first) or Pair(0, 1, 0.5)
    operations: dict[str, Callable[[UtilityPosterior], object]] = {
        "menu of 32 with its advice": lambda posterior: advise([posterior], 32),
        "the same for two people": lambda posterior: advise(
            [posterior, second.with_candidates(candidates)], 32, GroupAggregation.WORST_OFF
        ),
        "the same for one, by CVaR over scenarios": lambda posterior: advise(
            [posterior], 32, scenario_outcomes=scenarios
        ),
        "mean and CVaR of every row": lambda posterior: compute_scenario_utilities(
            posterior, outcomes, weights, 0.9
        ),
        "explanation": lambda posterior: explain(posterior, 0),
        "widening a pair to four": lambda posterior: widen(posterior, pair, 4),
        "fit to 20 best-of-four answers": lambda _: fit(candidates, answers),
    }
    # `with_candidates` returns a copy whose caches are empty.
    return {
        name: round(measure_call(partial(operation, first.with_candidates(candidates)))[1])
        for name, operation in operations.items()
    }
