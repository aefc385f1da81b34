"""Regret curves cached on disk, one JSON line per trial, so that the baseline runs only once."""

import json
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from torch import Tensor

from benchmarks.ratios import RegretCurves
from benchmarks.tables.methods import Method
from benchmarks.tables.trials import run_trial


def collect_regret_curves(
    method: type[Method],
    tables: Mapping[str, Tensor],
    sharpness_levels: Sequence[float],
    person_count: int,
    query_count: int,
    path: Path,
) -> dict[tuple[str, float], RegretCurves]:
    """Return the curves by table name and sharpness, running only the trials that `path` lacks."""
    records = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    curves = {
        (record["table"], float(record["sharpness"]), record["person"]): record["regrets"]
        for record in records
    }
    people = range(person_count)
    for person, name, sharpness in product(people, tables, sharpness_levels):
        if (name, sharpness, person) in curves:
            continue
        regrets = run_trial(method, tables[name], person, sharpness, query_count).regrets
        curves[name, sharpness, person] = regrets
        record = {"table": name, "sharpness": str(sharpness), "person": person, "regrets": regrets}
        with path.open("a") as file:
            print(json.dumps(record), file=file)
    return {
        (name, sharpness): np.array([curves[name, sharpness, person] for person in people])
        for name, sharpness in product(tables, sharpness_levels)
    }
