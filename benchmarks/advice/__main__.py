"""Run the advice benchmark: python -m benchmarks.advice"""

import argparse
import json
from itertools import count, islice, product
from pathlib import Path

import torch

from benchmarks.advice import report, timing
from benchmarks.advice.plots import plot_results
from benchmarks.advice.trials import (
    COIN,
    OPTION_COUNTS,
    PAIRS,
    RIGHT_HAND,
    Record,
    SimulatedPerson,
    run_trial,
)
from benchmarks.people import SHARPNESS_LEVELS, TYPICAL_SHARPNESS, get_utility_family
from benchmarks.tables.problems import TABLE_FACTORIES

REPOSITORY_ROOT = Path(__file__).parents[2]
# The prior contains these families, so they would overstate its calibration.
EXCLUDED_FAMILIES = ("linear", "Chebyshev")
# Each condition is an answer format and a sharpness.
MAIN_CONDITIONS = [(PAIRS, sharpness) for sharpness in SHARPNESS_LEVELS]
FURTHER_CONDITIONS = [
    *(
        (answer_format, TYPICAL_SHARPNESS)
        for answer_format in OPTION_COUNTS
        if answer_format != PAIRS
    ),
    (PAIRS, COIN),
    (PAIRS, RIGHT_HAND),
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.advice", description=__doc__)
    add = parser.add_argument
    add("--people", type=int, default=12, help="simulated people for each table")
    add(
        "--racing",
        type=int,
        default=8,
        help="people who also use other formats, or answer at random",
    )
    add("--resume", action="store_true", help="keep the trials in the results directory")
    add("--results", type=Path, default=REPOSITORY_ROOT / "benchmarks/results", help="directory")
    add("--plot", type=Path, default=REPOSITORY_ROOT / "docs/img/advice.png")
    return parser.parse_args()


def collect_records(person_count: int, all_conditions_count: int, path: Path) -> list[Record]:
    """Return all trials, running only those that `path` lacks. Each table has its own people."""
    cached_records = {
        (record["person"], record["answer_format"], float(record["sharpness"])): record
        for record in map(json.loads, path.read_text().splitlines() if path.exists() else [])
    }
    tables = {name: make_table() for name, make_table in TABLE_FACTORIES.items()}
    records = []
    for repetition, (table_index, name) in product(range(person_count), enumerate(tables)):
        indices = count(6000 * (table_index + 10))
        eligible = (
            index for index in indices if get_utility_family(index) not in EXCLUDED_FAMILIES
        )
        person_index = next(islice(eligible, repetition, None))
        conditions = MAIN_CONDITIONS + (
            FURTHER_CONDITIONS if repetition < all_conditions_count else []
        )
        for answer_format, sharpness in conditions:
            if not (record := cached_records.get((person_index, answer_format, sharpness))):
                person = SimulatedPerson(tables[name], person_index, sharpness)
                record = {"table": name, **run_trial(person, answer_format)}
                with path.open("a") as file:
                    print(json.dumps(record, separators=(",", ":")), file=file)
            records.append(record)
    return records


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    for directory in (arguments.results, arguments.plot.parent):
        directory.mkdir(parents=True, exist_ok=True)
    path = arguments.results / "advice.jsonl"
    if not arguments.resume:
        path.unlink(missing_ok=True)
    records = collect_records(arguments.people, arguments.racing, path)
    random_records = [record for record in records if float(record["sharpness"]) <= COIN]
    records = [record for record in records if float(record["sharpness"]) > COIN]
    sections = {
        "Stopping advice": report.format_stopping_results(records),
        "Answers without a signal": report.format_random_results(random_records, records),
        "Calibration": report.format_calibration(records),
        "Exchange rates and importance": report.format_interval_coverage(records),
        "Conflicting answers": report.format_conflict_detection(records),
        "Queries needed": report.format_query_ratios(records),
        "Queries needed by table": report.format_query_counts_by_table(records),
        "Time": timing.measure_timing_table(),
    }
    text = "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items())
    (arguments.results / "advice.md").write_text(text + "\n")
    plot_results(records, arguments.plot)
    print(text)


if __name__ == "__main__":
    main()
