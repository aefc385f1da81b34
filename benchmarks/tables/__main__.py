"""Run the table benchmark: python -m benchmarks.tables"""

import argparse
from pathlib import Path

import torch

from benchmarks.people import SHARPNESS_LEVELS
from benchmarks.ratios import MethodComparison
from benchmarks.tables import report, timing
from benchmarks.tables.methods import BotorchMethod, SteelyardMethod
from benchmarks.tables.problems import TABLE_FACTORIES, read_table
from benchmarks.tables.records import collect_regret_curves

REPOSITORY_ROOT = Path(__file__).parents[2]
BASELINE_QUERY_COUNT = 20
OUR_QUERY_COUNT = 25


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tables", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="more tables: CSV, a header, then numbers to minimize")
    add("--people", type=int, default=12, help="simulated people for each table and sharpness")
    add("--timed", type=int, default=2, help="people for whom both methods are timed")
    add("--results", type=Path, default=REPOSITORY_ROOT / "benchmarks/results", help="directory")
    add("--plot", type=Path, default=REPOSITORY_ROOT / "docs/img/tables_regret.png")
    return parser.parse_args()


def measure_scalability() -> str:
    """Return the report section on large tables and long sessions."""
    small = timing.measure_large_table(10_000, (20, 300, 2000))
    large = timing.measure_large_table(100_000, (20, 300))
    peak_megabytes = timing.get_peak_megabytes()
    rows: list[list[object]] = [[name, small[name], large.get(name, "")] for name in small]
    table = report.format_markdown_table(["Milliseconds", "10,000 rows", "100,000 rows"], rows)
    return f"{table}\n\nPeak memory: {peak_megabytes} MB."


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    for directory in (arguments.results, arguments.plot.parent):
        directory.mkdir(parents=True, exist_ok=True)
    tables = {name: make_table() for name, make_table in TABLE_FACTORIES.items()}
    tables |= {path.stem: read_table(path) for path in arguments.files}
    scalability = measure_scalability()

    our_path = arguments.results / "tables_steelyard.jsonl"
    baseline_path = arguments.results / "tables_botorch.jsonl"
    our_path.unlink(missing_ok=True)
    ours = collect_regret_curves(
        SteelyardMethod, tables, SHARPNESS_LEVELS, arguments.people, OUR_QUERY_COUNT, our_path
    )
    baseline = collect_regret_curves(
        BotorchMethod,
        tables,
        report.COMPARED_SHARPNESS_LEVELS,
        arguments.people,
        BASELINE_QUERY_COUNT,
        baseline_path,
    )
    comparisons = {
        key: MethodComparison(ours[key], baseline[key], report.REGRET_FLOOR) for key in baseline
    }
    timings = {
        name: timing.measure_both_methods(table, arguments.timed, BASELINE_QUERY_COUNT)
        for name, table in tables.items()
    }

    sections = {
        "Regret": report.format_regrets_by_sharpness(ours),
        "Answers needed": report.format_pooled_ratios(comparisons),
        "By table": report.format_results_by_table(comparisons),
        "By utility family": report.format_results_by_family(comparisons),
        "Time per query": report.format_timings(tables, timings),
        "Scalability": scalability,
    }
    text = "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items())
    (arguments.results / "tables.md").write_text(text + "\n")
    report.plot_regret_curves(comparisons, tables, arguments.plot)
    print(text)


if __name__ == "__main__":
    main()
