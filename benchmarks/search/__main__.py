"""Run the search benchmarks. Stored runs are reused: delete a file to run its part again."""

import argparse
import json
import tempfile
from pathlib import Path

import torch

from benchmarks.search import plots, report, timing
from benchmarks.search.problems import PAPER_TASKS
from benchmarks.search.runs import RunStore, plan_runs

REPOSITORY_ROOT = Path(__file__).parents[2]
QUICK_ANSWER_COUNT = 10
QUICK_BASELINE_BUDGET = 2000
MENU_ANSWER_COUNT = 20


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("--seeds", type=int, help="seeds for each run (default 10; 1 if quick)")
    parser.add_argument("--quick", action="store_true", help="short runs, in a temporary directory")
    parser.add_argument("--output", type=Path, help="directory for the runs, report and plots")
    return parser.parse_args()


def load_or_measure_timings(path: Path, quick: bool) -> dict[str, dict[str, float]]:
    """Return each task's timings from `path`, measuring and storing those that are missing."""
    timings: dict[str, dict[str, float]] = json.loads(path.read_text()) if path.exists() else {}
    baseline_budget = QUICK_BASELINE_BUDGET if quick else timing.PAPER_EVALUATION_BUDGET
    for name, task in PAPER_TASKS.items():
        if name not in timings:
            timings[name] = timing.measure_query_cost(task, baseline_budget)
            path.write_text(json.dumps(timings, indent=1) + "\n")
    return timings


def main() -> None:
    arguments = parse_arguments()
    quick, output_directory = arguments.quick, arguments.output
    if quick and not output_directory:
        output_directory = Path(tempfile.mkdtemp(prefix="steelyard-search-"))
    store = RunStore(output_directory or REPOSITORY_ROOT / "benchmarks/results/search")
    torch.set_num_threads(1)

    seed_count = arguments.seeds or (1 if quick else 10)
    store.execute_missing_runs(plan_runs(seed_count), QUICK_ANSWER_COUNT if quick else None)
    timings = load_or_measure_timings(store.directory / "timings.json", quick)
    text = report.format_report(store, timings, QUICK_ANSWER_COUNT if quick else MENU_ANSWER_COUNT)
    (store.directory / "report.md").write_text(text + "\n")
    plots.save_figures(store, output_directory or REPOSITORY_ROOT / "docs/img")
    print(f"{text}\n\nWritten to {store.directory}")


if __name__ == "__main__":
    main()
