"""The steps on grids, through the engine of commit 9561245, whose names this script imports.

`python -m benchmarks.gpu --baseline CHECKOUT` runs it with that checkout on the import path.
"""

import json
import sys
import time

import torch
from steelyard_engine.acquisition.forecast import Forecast
from steelyard_engine.acquisition.profile import profile_regions, profile_values

from benchmarks.uncertainty.accuracy import extended, no_runs
from benchmarks.uncertainty.problems import REPORTED, wells
from steelyard_engine.robustness import Measure, analyse, posterior_intervals
from steelyard_engine.surrogate import Runs, fit_surrogate


def load_grid(simulator, design_count, scenario_count, device):
    study = simulator.study(0)
    runs = extended(no_runs(simulator), simulator, study, 100)
    surrogate = fit_surrogate(study, Runs(*(part.to(device) for part in vars(runs).values())))
    grid = (study.space.sample(design_count, 1), *study.conditions.scenarios(scenario_count, 1))
    return surrogate, *(part.to(device) for part in grid)


def measure_call(function, device, repeat_count=1):
    """Return the least time in seconds, and the result."""
    seconds, clock = [], time.process_time if device == "cpu" else time.perf_counter
    for _ in range(repeat_count):
        start = clock()
        result = function()
        if device == "cuda":
            torch.cuda.synchronize()
        seconds.append(clock() - start)
    return min(seconds), result


def time_profile_ehvi(design_count, scenario_count, device, repeat_count):
    surrogate, designs, scenarios, _ = load_grid(wells(3), design_count, scenario_count, device)

    def compute_scores():
        posterior = Forecast(surrogate, designs, scenarios)
        return profile_values(posterior, profile_regions(posterior))

    return measure_call(compute_scores, device, repeat_count)[0]


def main(device):
    torch.set_num_threads(1)
    column = {
        "Profile-EHVI, 512 × 64": time_profile_ehvi(512, 64, device, repeat_count=3),
        "Profile-EHVI, 4,096 × 256": time_profile_ehvi(4096, 256, device, repeat_count=1),
    }
    surrogate, designs, scenarios, weights = load_grid(REPORTED["cabin"], 4096, 256, device)
    column["Analysis, 4,096 × 256"], analysis = measure_call(
        lambda: analyse(
            *surrogate.predict(designs, scenarios), weights, surrogate.study.objectives
        ),
        device,
        repeat_count=2,
    )
    indices = analysis.top(Measure.COVERAGE, 5)
    column["Posterior intervals, 4,096 × 256"], _ = measure_call(
        lambda: posterior_intervals(analysis, indices, surrogate, designs, scenarios, 0), device
    )
    print(json.dumps(column))


if __name__ == "__main__":
    main(sys.argv[1])
