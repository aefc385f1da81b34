"""Format the measurements as Markdown, with each target next to its measured value."""

import os
import platform
import re
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.service.measurement import Measurement
from benchmarks.service.parts import PARTS, STORES, PartResults
from benchmarks.tables.report import format_markdown_table

# Computes a value from the measurements, by step, at a part's typical size and its largest size.
Metric = Callable[[Mapping[str, Measurement], Mapping[str, Measurement]], float]

NEXT_QUERY_STEP = "SDK: next question, answering at once"
INTERFACE_ORDER = ["SDK", "CLI", "Page", "HTTP", "Python"]
MEMORY_FIELDS = {
    "Largest process [MB]": "largest_process_mb",
    "Service [MB]": "service_mb",
    "Caller [MB]": "client_mb",
}


def _format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


@dataclass(frozen=True)
class Target:
    """An upper limit on a metric of one part."""

    description: str
    part_name: str
    compute_metric: Metric
    limit: float
    format_value: Callable[[float], str] = _format_duration


def _select_max_seconds(*steps: str) -> Metric:
    return lambda _, large: max(large[step].seconds for step in steps)


TARGETS = [
    Target("`steelyard --help`", "start-up", _select_max_seconds("CLI: --help"), 0.3),
    Target(
        "The slower of `steelyard sessions` and `steelyard menu`",
        "start-up",
        _select_max_seconds("CLI: sessions", "CLI: menu, already made"),
        0.3,
    ),
    Target(
        "`steelyard decide` to its first question, over importing the engine",
        "start-up",
        lambda typical, _: (
            typical["CLI: decide, to its first question"].seconds
            / typical["Python: import the engine"].seconds
        ),
        1.5,
        "{:.2f}×".format,
    ),
    Target(
        "100,000 rows × 9: from reading the file to the first question",
        "rows",
        lambda _, large: large["SDK: upload"].seconds + large["SDK: first question"].seconds,
        5,
    ),
    Target(
        "100,000 rows × 9: a later question, over one at 10,000 rows",
        "rows",
        lambda typical, large: large[NEXT_QUERY_STEP].seconds / typical[NEXT_QUERY_STEP].seconds,
        5,
        "{:.2f}×".format,
    ),
    Target(
        "100,000 rows × 9: the service's largest process, in any step",
        "rows",
        lambda _, large: max(result.largest_process_mb for result in large.values()),
        1000,
        "{:,.0f} MB".format,
    ),
    Target(
        "100,000 rows × 9: all of its processes together, through the questions",
        "rows",
        lambda _, large: max(
            large[step].service_mb for step in ("SDK: first question", NEXT_QUERY_STEP)
        ),
        1000,
        "{:,.0f} MB".format,
    ),
    Target("A question after 300 answers", "answers", _select_max_seconds(NEXT_QUERY_STEP), 0.5),
    Target(
        "A menu of 16 after 300 answers", "answers", _select_max_seconds("SDK: menu of 16"), 0.2
    ),
    Target("A menu of 16 from 100,000 rows", "rows", _select_max_seconds("SDK: menu of 16"), 0.2),
    Target("A menu of 16 after 1,000 runs", "runs", _select_max_seconds("SDK: menu of 16"), 0.2),
    Target(
        "A menu of 16 over 500 scenarios", "scenarios", _select_max_seconds("SDK: menu of 16"), 0.2
    ),
    Target(
        "A proposal after 1,000 runs, guided by answers or not",
        "runs",
        _select_max_seconds(
            "SDK: choose a run, before any answer", "SDK: choose a run, guided by answers"
        ),
        10,
    ),
    Target(
        "An analysis of 2,000 designs × 256 scenarios × 3, intervals included",
        "designs",
        _select_max_seconds("SDK: analysis"),
        5,
    ),
]


def format_targets(results: Mapping[str, PartResults]) -> str | None:
    """Return the section on targets, or None if no measured part has one."""
    rows = []
    for target in (target for target in TARGETS if target.part_name in results):
        values = [_evaluate_target(target, results[target.part_name], store) for store in STORES]
        cells = ["" if value is None else target.format_value(value) for value in values]
        status = "not measured"
        if measured_values := [value for value in values if value is not None]:
            status = "yes" if max(measured_values) < target.limit else "**no**"
        rows.append([target.description, target.format_value(target.limit), *cells, status])
    if not rows:
        return None
    return "## Targets\n\n" + format_markdown_table(["What", "Under", *STORES, "Met"], rows)


def format_part(name: str, results: PartResults) -> str:
    """Return the section of one part, with one table row per step."""
    sizes = sorted({size for _, size in results})
    stores = list(dict.fromkeys(store for store, _ in results))
    steps = list(dict.fromkeys(step for measurements in results.values() for step in measurements))
    steps.sort(key=lambda step: INTERFACE_ORDER.index(step.split(":")[0]))
    rows = [_format_step_row(step, results, stores, sizes) for step in steps]
    title = name.capitalize()
    if PARTS[name].typical_size:
        title += ": " + " → ".join(f"{size:,}" for size in sizes)
    table = format_markdown_table(["Step", *stores, *MEMORY_FIELDS], rows)
    return f"## {title}\n\nOn {PARTS[name].description}.\n\n{table}"


def format_introduction(
    seed: int, seconds: float, load_average: float, chromium_version: str
) -> str:
    """Return the title, with the command, the hardware and the software versions."""
    cpu_match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    redis_output = subprocess.check_output(["redis-server", "--version"], text=True)
    redis_version = re.search(r"v=(\S+)", redis_output)[1]
    return (
        f"# The service's times and memory\n\n"
        f"Written by `python -m benchmarks.service --seed {seed}`, in {seconds / 60:.1f} minutes. "
        f"[The method](../../docs/benchmarks/service.md) says how to read the figures.\n\n"
        f"{cpu_match[1] if cpu_match else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, with a load of {load_average:.1f} "
        f"beforehand. Python {platform.python_version()}, torch {version('torch')}, "
        f"Redis {redis_version}, Chromium {chromium_version}."
    )


def _format_step_row(
    step: str, results: PartResults, stores: list[str], sizes: list[int]
) -> list[str]:
    """Return the durations per store, and the peak memory over stores, each for all sizes."""
    measured = {key: by_step[step] for key, by_step in results.items() if step in by_step}
    row = [step]
    for store in stores:
        durations = [measured[store, size].seconds for size in sizes if (store, size) in measured]
        row.append(" → ".join(map(_format_duration, durations)))
    by_size = [
        [measured[store, size] for store in stores if (store, size) in measured] for size in sizes
    ]
    for field in MEMORY_FIELDS.values():
        peaks = [max(getattr(measurement, field) for measurement in group) for group in by_size]
        row.append(" → ".join(f"{peak:,.0f}" if peak else "–" for peak in peaks))
    return row


def _evaluate_target(target: Target, results: PartResults, store: str) -> float | None:
    """Return the target's metric, or None if its steps did not run on `store`."""
    by_size = [by_step for (key_store, _), by_step in results.items() if key_store == store]
    try:
        return target.compute_metric(by_size[0], by_size[-1])
    except LookupError:
        return None
