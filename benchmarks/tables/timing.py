"""The CPU time per query, compared with the baseline and on large tables."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor

from benchmarks.people import TYPICAL_SHARPNESS
from benchmarks.tables.methods import RANDOM_PAIR_COUNT, BotorchMethod, SteelyardMethod
from benchmarks.tables.trials import run_trial
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import Answer, ask, fit, gather, recommend

Result = TypeVar("Result")


def measure_both_methods(table: Tensor, person_count: int, query_count: int) -> dict[str, float]:
    """Return each method's mean milliseconds per step. The methods' trials are interleaved."""
    seconds: dict[str, list[float]] = {"steelyard": [], "botorch": []}
    for person_index in range(person_count):
        for name, method in (("steelyard", SteelyardMethod), ("botorch", BotorchMethod)):
            trial = run_trial(method, table, person_index, TYPICAL_SHARPNESS, query_count)
            seconds[name] += trial.cpu_seconds[RANDOM_PAIR_COUNT:]
    return {name: round(1e3 * statistics.mean(times), 1) for name, times in seconds.items()}


def measure_large_table(row_count: int, answer_counts: tuple[int, ...]) -> dict[str, float]:
    """Return milliseconds for 9 objectives, no dominated row, and answers about random pairs."""
    generator = torch.Generator().manual_seed(0)
    table = torch.randn(row_count, 9, dtype=torch.float64, generator=generator).abs()
    table /= table.norm(dim=1, keepdim=True)
    pairs = table[torch.randint(row_count, (max(answer_counts), 2), generator=generator)]
    answers = [Answer(pair, int((pair + 0.1).prod(1).argmax())) for pair in pairs]
    candidates, gather_time = measure_call(lambda: gather(table, [Objective(Goal.MAXIMIZE)] * 9, 0))

    def measure_query(answer_count: int) -> float:
        return measure_call(lambda: ask(fit(candidates, answers[:answer_count])))[1]

    timings = {"first query": gather_time + measure_query(0)}
    for count in answer_counts:
        # The first fit to these answers finds no memoized particles, as after a restart.
        candidates = replace(candidates, seed=count)
        timings[f"after {count} answers and a restart"] = measure_query(count - 5)
        later_queries = [measure_query(count - offset) for offset in reversed(range(5))]
        timings[f"after {count} answers"] = statistics.mean(later_queries)
    posterior = fit(candidates, answers[:20])
    timings["menu of 16"] = measure_call(lambda: recommend(posterior, 16))[1]
    return {name: round(value, 1) for name, value in timings.items()}


def get_peak_megabytes() -> int:
    """Return the peak resident memory of this process, including both methods' libraries."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit // 10**6


def measure_call(function: Callable[[], Result]) -> tuple[Result, float]:
    """Return the result of `function`, and its process CPU time in milliseconds."""
    start_time = time.process_time()
    return function(), 1e3 * (time.process_time() - start_time)
