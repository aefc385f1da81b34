"""Time each step on the CPU and, if there is one, on the GPU, and print a Markdown table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

from benchmarks.gpu.steps import BOTORCH_STEPS, STEPS, Builder

Column = dict[str, float]

REPEAT_COUNT = 5
# A step is not repeated once it has taken this many seconds in all.
MAX_REPEATED_SECONDS = 3.0


def measure_step(build_step: Builder, device: torch.device) -> float:
    """Return the median time in seconds, without the first call unless it is the only one."""
    step, seconds = build_step(device), list[float]()
    # The CPU time of one thread equals its wall time on an idle machine, and is immune to load.
    is_single_threaded = device.type == "cpu" and torch.get_num_threads() == 1
    clock = time.process_time if is_single_threaded else time.perf_counter
    min_count = 2 if device.type == "cuda" else 1  # The first call loads the kernels.
    while len(seconds) < min_count or (
        len(seconds) <= REPEAT_COUNT and sum(seconds) < MAX_REPEATED_SECONDS
    ):
        synchronize_device(device)
        start = clock()
        step()
        synchronize_device(device)
        seconds.append(clock() - start)
    return statistics.median(seconds[1:] or seconds)


def synchronize_device(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def measure_column(
    steps: dict[str, Builder], pattern: str, device: str, thread_count: int
) -> Column:
    torch.set_num_threads(thread_count)
    column = {}
    for name, build_step in steps.items():
        if pattern.lower() in name.lower():
            column[name] = measure_step(build_step, torch.device(device))
            print(
                f"{device}, {thread_count} threads: {name}: {column[name]:.3g} s", file=sys.stderr
            )
    return column


def measure_baseline(checkout: Path, device: str) -> Column:
    """Run `baseline.py` against the engine of `checkout`."""
    paths = [checkout.resolve(), checkout.resolve() / "engine", os.environ.get("PYTHONPATH", "")]
    output = subprocess.check_output(
        [sys.executable, "-P", Path(__file__).with_name("baseline.py"), device],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
    )
    return json.loads(output)


def format_table(columns: dict[str, Column]) -> str:
    lines = [f"| Step | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
    for name in STEPS:
        cells = [f"{column[name]:.3g}" if name in column else "" for column in columns.values()]
        if any(cells):
            lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", default="", help="time only the steps whose name contains this")
    parser.add_argument("--baseline", type=Path, help="a checkout of commit 9561245 to time too")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="time only this device")
    arguments = parser.parse_args()
    core_count, pattern = torch.get_num_threads(), arguments.steps
    devices = {"CPU": "cpu"} | ({"GPU": "cuda"} if torch.cuda.is_available() else {})
    devices = {label: name for label, name in devices.items() if arguments.device in (None, name)}
    columns = {
        label: measure_column(STEPS, pattern, device, 1) for label, device in devices.items()
    }
    if core_count > 1 and "CPU" in devices:
        columns[f"CPU, {core_count} threads"] = measure_column(STEPS, pattern, "cpu", core_count)
    for label, device in devices.items():
        columns[f"BoTorch, {label}"] = measure_column(BOTORCH_STEPS, pattern, device, 1)
        if arguments.baseline:
            columns[f"9561245, {label}"] = measure_baseline(arguments.baseline, device)
    gpu_name = torch.cuda.get_device_name() if "GPU" in devices else "none"
    print(f"Seconds. GPU: {gpu_name}. PyTorch {torch.__version__}.\n")
    print(format_table(columns))


if __name__ == "__main__":
    main()
