"""Run the benchmark of guided runs. Trials that are already in a results file are skipped."""

import argparse
from pathlib import Path

import torch

from . import report
from .baselines import PreferenceExplorationMethod, QLogNEHVIMethod
from .records import collect_trials
from .steelyard_method import SteelyardMethod

ROOT = Path(__file__).parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.guided", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=int, default=6, help="seed count per problem and method")
    add("--exploration", action="store_true", help="also run BoTorch's preference exploration")
    add("--results", type=Path, default=ROOT / "benchmarks/results", help="output directory")
    add("--plot", type=Path, default=ROOT / "docs/img/guided_regret.png")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    output_directory = arguments.results
    for directory in (output_directory, arguments.plot.parent):
        directory.mkdir(parents=True, exist_ok=True)
    ours, hypervolume = (
        collect_trials(method, arguments.seeds, output_directory / f"guided_{name}.jsonl")
        for method, name in [(SteelyardMethod, "steelyard"), (QLogNEHVIMethod, "qlognehvi")]
    )
    methods = {"Steelyard": ours, "qLogNEHVI": hypervolume}
    sections = ["## Against qLogNEHVI", report.format_runs_to_target(ours, hypervolume)]
    if arguments.exploration:
        methods["Preference exploration"] = exploration = collect_trials(
            PreferenceExplorationMethod,
            arguments.seeds,
            output_directory / "guided_exploration.jsonl",
        )
        sections += [
            "## Against preference exploration",
            report.format_runs_to_target(ours, exploration),
            report.format_regret_and_time(ours, exploration),
        ]
    report.plot_regret_curves(methods, arguments.plot)
    print(*sections, sep="\n\n")


if __name__ == "__main__":
    main()
