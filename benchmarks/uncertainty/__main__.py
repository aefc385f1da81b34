"""Run the benchmark of slow simulators: python -m benchmarks.uncertainty

Each finished trial is a line of a results file, and is not run again. Delete the file to repeat it.
"""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import torch

from benchmarks.uncertainty import report, timing
from benchmarks.uncertainty.accuracy import SOBOL, SOBOL_BOTORCH, compute_error_curves
from benchmarks.uncertainty.problems import REPORTED_SIMULATORS
from benchmarks.uncertainty.records import Trials, collect_results

ROOT = Path(__file__).parents[2]
TIMED_ACQUISITIONS = ("ehvi", "front_variance", "profile_ehvi")
# The seed count and run count of each method. Profile-EHVI is slower, so it has fewer.
METHODS = {
    SOBOL: (3, 80),
    SOBOL_BOTORCH: (3, 80),
    "front_variance": (3, 80),
    "profile_ehvi": (3, 50),
}


def build_accuracy_trials(quick: bool) -> Trials:
    return {
        (name, method, seed): partial(
            compute_error_curves, simulator, method, seed, 20 if quick else run_count
        )
        for method, (seed_count, run_count) in METHODS.items()
        for seed in range(1 if quick else seed_count)
        for name, simulator in REPORTED_SIMULATORS.items()
    }


def build_timing_trials(quick: bool) -> Trials:
    run_count, batch_size = (30, 2) if quick else (100, 32)
    proposals = [(name, 3, run_count, batch_size) for name in TIMED_ACQUISITIONS]
    updates = [(3, 30)] if quick else [(3, 90), (3, 100), (3, 1000)]
    return {
        **{("proposals", *each): partial(timing.time_proposals, *each) for each in proposals},
        **{("updates", *each): partial(timing.time_updates, *each) for each in updates},
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.uncertainty", description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="small sizes, in a temporary directory"
    )
    quick = parser.parse_args().quick
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", module="botorch|gpytorch")
    results_directory, image_directory = ROOT / "benchmarks/results", ROOT / "docs/img"
    if quick:
        results_directory = image_directory = Path(
            tempfile.mkdtemp(prefix="steelyard-uncertainty-")
        )

    times = collect_results(
        build_timing_trials(quick), results_directory / "uncertainty_times.jsonl"
    )
    curves = collect_results(
        build_accuracy_trials(quick), results_directory / "uncertainty_errors.jsonl"
    )
    report.plot_error_curves(curves, image_directory / "uncertainty_errors.png")
    print(report.format_tables(curves, times), f"Results are in {results_directory}.", sep="\n\n")


if __name__ == "__main__":
    main()
