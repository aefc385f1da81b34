"""Single-threaded CPU time of fits and proposals."""

import time
from collections.abc import Callable

from benchmarks.uncertainty.accuracy import extend_runs, make_empty_runs
from benchmarks.uncertainty.problems import make_timing_simulator
from steelyard_engine.surrogate import fit_surrogate

Measurements = dict[str, float]

UPDATE_COUNT = 5


def measure_cpu_time(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the median CPU time of `function`, in seconds."""
    seconds = []
    for _ in range(repeat_count):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return sorted(seconds)[repeat_count // 2]


def time_proposals(name: str, objective_count: int, run_count: int, count: int) -> Measurements:
    """Time a fit, one proposal and a batch of `count`. `ehvi` gets no uncertain conditions."""
    simulator = make_timing_simulator(objective_count, is_uncertain=name != "ehvi")
    problem = simulator.build_problem(0)
    runs = extend_runs(make_empty_runs(simulator), simulator, problem, run_count)
    surrogate = fit_surrogate(problem, runs)
    return {
        "fit": measure_cpu_time(lambda: fit_surrogate(problem, runs)),
        "one": measure_cpu_time(
            lambda: extend_runs(runs, simulator, problem, 1, name, surrogate), 3
        ),
        "batch": measure_cpu_time(
            lambda: extend_runs(runs, simulator, problem, count, name, surrogate)
        ),
    }


def time_updates(objective_count: int, run_count: int) -> Measurements:
    """Time a first fit, then the mean step from a result to the next `ehvi` run."""
    simulator = make_timing_simulator(objective_count, is_uncertain=False)
    problem = simulator.build_problem(0)
    runs = extend_runs(make_empty_runs(simulator), simulator, problem, run_count)
    start = time.process_time()
    surrogate = fit_surrogate(problem, runs)
    fitted = time.process_time()
    for _ in range(UPDATE_COUNT):
        runs = extend_runs(runs, simulator, problem, 1, "ehvi", surrogate)
        surrogate = fit_surrogate(problem, runs, previous=surrogate)
    return {"fit": fitted - start, "step": (time.process_time() - fitted) / UPDATE_COUNT}
