"""Run the benchmark of the surrogate: python -m benchmarks.surrogate [PART ...]

Each finished trial is a line of a results file, and is not run again. Delete the file to repeat it.
"""

import argparse
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import torch

from benchmarks.surrogate import accuracy, report
from benchmarks.surrogate.hypervolume import HYPERVOLUME_PROBLEMS, compute_hypervolume_curve
from benchmarks.surrogate.problems import REPORTED_FUNCTIONS, TUNING_FUNCTIONS, OutputFunction
from benchmarks.uncertainty.records import collect_results
from steelyard_engine.surrogate.config import DEFAULT_GP_CONFIG

# The number of seeds for each run count.
FUNCTION_SEED_COUNTS = {20: 8, 60: 4, 200: 2}
BUILDING_SEED_COUNTS = {20: 3, 60: 3, 100: 4}
HYPERVOLUME_SEED_COUNT = 2
SUBSET_RUN_COUNT = 1000


def run_accuracy(functions: Mapping[str, OutputFunction], directory: Path) -> str:
    datasets = {
        (name, run_count, seed): accuracy.sample_dataset(function, run_count, seed)
        for name, function in functions.items()
        for run_count, seed_count in FUNCTION_SEED_COUNTS.items()
        for seed in range(seed_count)
    } | {
        (name, run_count, seed): accuracy.split_building_runs(name, run_count, seed)
        for name in (accuracy.BUILDING_OUTPUTS if functions is REPORTED_FUNCTIONS else ())
        for run_count, seed_count in BUILDING_SEED_COUNTS.items()
        for seed in range(seed_count)
    }
    ours, baseline = (
        collect_results(
            {key: partial(accuracy.evaluate_surrogate, d, name) for key, d in datasets.items()},
            directory / f"surrogate_{name}.jsonl",
        )
        for name in ("exact_gp", "botorch")
    )
    groupings = [{name: f.kind for name, f in functions.items()}, {n: n for n in functions}]
    if functions is REPORTED_FUNCTIONS:
        groupings.append({name: name for name in accuracy.BUILDING_OUTPUTS})
    return "\n\n".join(report.format_accuracy(ours, baseline, groups) for groups in groupings)


def run_subsets(functions: Mapping[str, OutputFunction], directory: Path) -> str:
    trials = {
        (name, size): partial(
            accuracy.evaluate_subset, accuracy.sample_dataset(function, SUBSET_RUN_COUNT, 0), size
        )
        for name, function in list(functions.items())[::2]
        for size in (DEFAULT_GP_CONFIG.max_fit_run_count, SUBSET_RUN_COUNT)
    }
    return report.format_subsets(collect_results(trials, directory / "surrogate_subsets.jsonl"))


def run_hypervolumes(_functions: Mapping[str, OutputFunction], directory: Path) -> str:
    trials = {
        (name, seed): partial(compute_hypervolume_curve, problem, seed)
        for seed in range(HYPERVOLUME_SEED_COUNT)
        for name, problem in HYPERVOLUME_PROBLEMS.items()
    }
    curves = collect_results(trials, directory / "surrogate_hypervolumes.jsonl")
    return report.format_hypervolumes(curves)


PARTS = {"accuracy": run_accuracy, "subsets": run_subsets, "hypervolumes": run_hypervolumes}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.surrogate", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--tuning", action="store_true", help="use the tuning functions")
    default_directory = Path(__file__).parents[1] / "results"
    parser.add_argument("--results", type=Path, default=default_directory, help="output directory")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"PART must be one of {', '.join(PARTS)}, got {', '.join(unknown)}")
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", module="botorch|gpytorch|linear_operator")
    arguments.results.mkdir(parents=True, exist_ok=True)
    functions = TUNING_FUNCTIONS if arguments.tuning else REPORTED_FUNCTIONS
    for part in arguments.parts or PARTS:
        print(PARTS[part](functions, arguments.results), end="\n\n")


if __name__ == "__main__":
    main()
