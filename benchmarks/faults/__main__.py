"""python -m benchmarks.faults: exits with 1 if a write was lost, duplicated or reordered."""

import json
import sys
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import typer

from benchmarks.faults.experiment import DEFECT_TYPES, ExperimentConfig, run_experiment


def main(
    seed: int = ExperimentConfig.seed,
    faults: int = ExperimentConfig.fault_count,
    answers: int = ExperimentConfig.answer_count,
    runs: int = ExperimentConfig.run_count,
    output: Path = Path("benchmarks/results/faults.json"),
) -> None:
    directory = Path(mkdtemp(prefix="steelyard-faults-"))
    print(f"Redis's files and the service's log are in {directory}")
    config = ExperimentConfig(seed, faults, answers, runs)
    result = run_experiment(config, directory, partial(print, flush=True))
    output.write_text(json.dumps(result, indent=2) + "\n")
    print(output.read_text())
    sys.exit(1 if any(result[defect] for defect in DEFECT_TYPES) else 0)


typer.run(main)
