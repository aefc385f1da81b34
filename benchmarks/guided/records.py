"""Trials stored as JSON lines, so that an interrupted benchmark resumes."""

import json
import warnings
from collections.abc import Callable
from dataclasses import asdict
from itertools import product
from pathlib import Path

from .problems import REPORTED_PROBLEMS, SimulatedPerson
from .trials import Method, Trial, run_trial

Trials = dict[str, list[Trial]]


def collect_trials(method: Callable[[int], Method], seed_count: int, path: Path) -> Trials:
    """Return the first `seed_count` trials by problem, running those that `path` lacks."""
    lines = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    completed = {(line.pop("problem"), line.pop("seed")): Trial(**line) for line in lines}
    for seed, name in product(range(seed_count), REPORTED_PROBLEMS):
        if (name, seed) not in completed:
            with warnings.catch_warnings(action="ignore"):
                completed[name, seed] = trial = run_trial(
                    method, SimulatedPerson(REPORTED_PROBLEMS[name], seed)
                )
            with path.open("a") as file:
                print(json.dumps({"problem": name, "seed": seed} | asdict(trial)), file=file)
    return {
        name: [completed[name, seed] for seed in range(seed_count)] for name in REPORTED_PROBLEMS
    }
