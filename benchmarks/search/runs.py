"""The benchmark's runs, stored as JSON lines so that an interrupted benchmark can resume."""

import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.ratios import RegretCurves
from benchmarks.search.held_out_problems import HELD_OUT_TASKS
from benchmarks.search.problems import PAPER_TASKS
from benchmarks.search.sessions import create_respondent, simulate_session
from steelyard_engine.designs import Designs
from steelyard_engine.preference import PreferenceConfig, Prior
from steelyard_engine.problem import Problem
from steelyard_engine.search import SearchConfig, drive, explore

TASKS = PAPER_TASKS | HELD_OUT_TASKS
ERROR_RATES = (0.0, 0.15, 0.3)
MENU_ERROR_RATES = ERROR_RATES[:2]


class Method(NamedTuple):
    """A search mode, and whether the utility is learned over the inputs."""

    config: SearchConfig
    utility_over_inputs: bool = False


_INTERACTIVE = SearchConfig(PreferenceConfig(Prior.PAPER))
_A_POSTERIORI = SearchConfig(PreferenceConfig(Prior.PAPER), a_posteriori=True)

DEFAULT_METHOD = "default"
PAPER_METHOD = "int-obj"
MONOTONIC_METHOD = "int-obj-monotone"
METHODS = {
    DEFAULT_METHOD: Method(SearchConfig()),
    PAPER_METHOD: Method(_INTERACTIVE),
    "int-dec": Method(_INTERACTIVE, utility_over_inputs=True),
    "post-obj": Method(_A_POSTERIORI),
    "post-dec": Method(_A_POSTERIORI, utility_over_inputs=True),
    MONOTONIC_METHOD: Method(SearchConfig(PreferenceConfig(Prior.PAPER, monotonicity=True))),
}
COMPARED_METHODS = (DEFAULT_METHOD, PAPER_METHOD)


class RunKey(NamedTuple):
    """The identity of one simulated session."""

    method: str
    task: str
    error_rate: float
    seed: int


def plan_runs(seed_count: int) -> Iterator[RunKey]:
    """Yield all runs in order of seed, so that a partial benchmark compares equal seeds."""
    for seed in range(seed_count):
        for task in PAPER_TASKS:
            for method in METHODS:
                error_rates = ERROR_RATES if method in COMPARED_METHODS else (0.0,)
                yield from (RunKey(method, task, error_rate, seed) for error_rate in error_rates)
        for task in HELD_OUT_TASKS:
            yield from (RunKey(method, task, 0.0, seed) for method in COMPARED_METHODS)


@dataclass(frozen=True)
class RunStore:
    """A directory with one file of records for each method."""

    directory: Path

    def load_records(self, method: str) -> dict[RunKey, dict[str, Any]]:
        """Return the stored records of `method`."""
        path = self._get_path(method)
        records = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        return {RunKey(method, *record["run"]): record for record in records}

    def load_curves(
        self, method: str, task: str, error_rate: float = 0, field: str = "regret"
    ) -> RegretCurves:
        """Return `field` of the matching records, stacked in order of seed."""
        return np.array(
            [
                record[field]
                for run, record in sorted(self.load_records(method).items())
                if (run.task, run.error_rate) == (task, error_rate)
            ]
        )

    def execute_missing_runs(self, runs: Iterable[RunKey], answer_count: int | None = None) -> None:
        """Simulate and store the `runs` that have no record. `answer_count` shortens them."""
        self.directory.mkdir(parents=True, exist_ok=True)
        stored_runs = {run for method in METHODS for run in self.load_records(method)}
        for run in runs:
            if run not in stored_runs:
                record = _execute_run(run, answer_count)
                with self._get_path(run.method).open("a") as file:
                    file.write(json.dumps(record, separators=(",", ":")) + "\n")
                print(*run, f"regret {record['regret'][-1]}, {record['seconds']} s", flush=True)

    def _get_path(self, method: str) -> Path:
        return self.directory / f"{method}.jsonl"


def _execute_run(run: RunKey, answer_count: int | None) -> dict[str, Any]:
    task, (config, utility_over_inputs) = TASKS[run.task], METHODS[run.method]
    is_compared = run.method in COMPARED_METHODS and run.task in PAPER_TASKS
    start_time = time.process_time()
    trace = simulate_session(
        task,
        Problem(task.space, task.objectives, run.seed, utility_over_inputs=utility_over_inputs),
        config,
        create_respondent(task, run.error_rate, run.seed),
        task.answer_count if answer_count is None else answer_count,
        record_menus=is_compared and run.error_rate in MENU_ERROR_RATES,
        initial_designs=_compute_pareto_front(run.task, run.seed) if config.a_posteriori else None,
    )
    return {
        "run": run[1:],
        "regret": _round_regrets(trace.regrets),
        "menus": [_round_regrets(regrets) for regrets in trace.menu_regrets],
        "evaluations": round(float(np.mean(trace.evaluation_counts[:30]))),
        "seconds": round(time.process_time() - start_time, 1),
    }


@lru_cache(maxsize=1)
def _compute_pareto_front(task_name: str, seed: int) -> Designs:
    """Return the front that both a posteriori methods share."""
    task = TASKS[task_name]
    problem = Problem(task.space, task.objectives, seed)
    return drive(explore(problem, config=_A_POSTERIORI), task.evaluate)


def _round_regrets(regrets: list[float]) -> list[float]:
    """Round to three significant digits, and to the six decimals of the best known utilities."""
    return [round(float(f"{regret:.3g}"), 6) for regret in regrets]
