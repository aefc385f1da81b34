"""Trials stored as JSON lines, so that an interrupted benchmark resumes."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

Trials = Mapping[tuple[Any, ...], Callable[[], Any]]
Results = Mapping[tuple[Any, ...], Any]


def collect_results(trials: Trials, path: Path) -> Results:
    """Return the result of each trial, running only those that are missing from `path`."""
    lines = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    completed = {tuple(line["trial"]): line["result"] for line in lines}
    for key in (key for key in trials if key not in completed):
        completed[key] = trials[key]()
        with path.open("a") as file:
            print(json.dumps({"trial": key, "result": completed[key]}), file=file)
    return {key: completed[key] for key in trials}
