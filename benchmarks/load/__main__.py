"""python -m benchmarks.load capacity|neighbors: run a load test and update the sizing page."""

import json
import math
import os
import platform
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.load import phases
from benchmarks.load.neighbors import measure_heavy_neighbors

SIZING_PAGE = Path("docs/operations/sizing.md")
TARGET_USER_COUNT, TARGET_SESSION_COUNT = 1000, 100_000
TARGET_UTILIZATION = 0.7
# A worker prefetches the next query for both possible answers.
QUERIES_PER_ANSWER = 2

CONDITIONS_TEMPLATE = """
Measured on {core_count} {machine} cores, which also ran Redis and the clients. The load average at
the start was {load_average:.1f}, and the run took {seconds:.0f} s.
"""

REPORT_TEMPLATE = (
    CONDITIONS_TEMPLATE
    + """
| {user_count} people, {answer_count} answers, during {study_run_count} runs of a study | |
|---|---|
| From answer to next question: median | {latency_p50_ms:.0f} ms |
| 95th and 99th percentile | {latency_p95_ms:.0f} ms, {latency_p99_ms:.0f} ms |
| Share within 100 ms | {fraction_within_100_ms:.1%} |
| The API server's CPU time per answer | {server_ms_per_answer:.1f} ms |
| Redis's memory for such a session, with prefetched questions | {active_session_kib:.0f} KiB |

| Idle sessions, {idle_session_kib:.0f} KiB each in Redis | {base_count} | {idle_session_count:,} |
|---|---|---|
| API server: resident memory | {server_mib_before:.0f} MiB | {server_mib_after:.0f} MiB |
| Workers: resident memory | {workers_mib_before:.0f} MiB | {workers_mib_after:.0f} MiB |
| API server: share of a core | {server_cpu_before:.1%} | {server_cpu_after:.1%} |
| Workers: share of a core | {workers_cpu_before:.1%} | {workers_cpu_after:.1%} |

With people who answer immediately, one question worker serves {one_worker_throughput:.1f} answers
per second and two serve {two_worker_throughput:.1f}: {speedup:.2f} times as many. The clients,
the API server, Redis and the workers then keep {one_worker_busy_cores:.1f} and
{two_worker_busy_cores:.1f} of the {core_count} cores busy.

Extrapolated to {target_user_count:,} concurrent people and {target_session_count:,} sessions, at
{utilization:.0%} utilization of each core: **{worker_count} question workers, {server_count} API
servers and {redis_gib:.1f} GiB in Redis**.
"""
)

NEIGHBOR_HEADER = (
    CONDITIONS_TEMPLATE
    + """
| Beside | Longest wait for a question | Mean time to a run | Relative to alone | Longest |
|---|---|---|---|---|
"""
)
NEIGHBOR_LABELS = {
    "alone": "Nothing",
    "table": "100,000 rows under uncertainty",
    "study": "A study of 1,000 runs",
    "answers": "A person with 1,900 answers",
    "analysis": "An analysis of 10,000 × 1,000 × 5",
}

app = typer.Typer(add_completion=False)


def extrapolate_capacity(metrics: phases.Metrics) -> phases.Metrics:
    """Return the resources needed for the target load, assuming linear scaling."""
    answers_per_second = TARGET_USER_COUNT / phases.THINK_SECONDS / TARGET_UTILIZATION
    throughput = metrics["one_worker_throughput"]
    session_kib = max(metrics["idle_session_kib"], metrics["active_session_kib"])
    server_cores = answers_per_second * metrics["server_ms_per_answer"] / 1000
    return {
        "base_count": phases.BASELINE_SESSION_COUNT,
        "target_user_count": TARGET_USER_COUNT,
        "target_session_count": TARGET_SESSION_COUNT,
        "utilization": TARGET_UTILIZATION,
        "speedup": metrics["two_worker_throughput"] / throughput,
        "worker_count": math.ceil(answers_per_second * QUERIES_PER_ANSWER / throughput),
        "server_count": max(2, math.ceil(server_cores)),
        "redis_gib": TARGET_SESSION_COUNT * session_kib / 2**20,
    }


def format_neighbor_report(metrics: phases.Metrics) -> str:
    """Return the table of the probes' waits."""
    rows = [
        f"| {label} | {metrics[f'longest_question_ms_{name}']:.0f} ms "
        f"| {metrics[f'mean_run_ms_{name}']:.0f} ms "
        f"| {metrics[f'mean_run_ms_{name}'] / metrics['mean_run_ms_alone']:.2f} "
        f"| {metrics[f'longest_run_ms_{name}']:.0f} ms |\n"
        for name, label in NEIGHBOR_LABELS.items()
    ]
    return NEIGHBOR_HEADER.format(machine=platform.machine(), **metrics) + "".join(rows)


@app.command("capacity")
def run_capacity_test(
    people: int = 100,
    rounds: int = 4,
    idle: int = 10_000,
    seconds: float = 8,
    output: Path = Path("benchmarks/results/load.json"),
    page: Path = SIZING_PAGE,
) -> None:
    """Measure idle sessions, concurrent people and a second worker."""

    def measure_phases(deployment: phases.Deployment) -> phases.Metrics:
        metrics = phases.measure_idle_sessions(deployment, idle)
        metrics |= phases.measure_concurrent_users(deployment, people, rounds)
        return metrics | phases.measure_worker_scaling(deployment, seconds)

    metrics = _run_on_new_deployment(measure_phases, output)
    capacity = extrapolate_capacity(metrics)
    report = REPORT_TEMPLATE.format(machine=platform.machine(), **metrics, **capacity)
    _replace_section(page, "figures", report)


@app.command("neighbors")
def run_neighbor_test(
    steps: int = 12,
    scale: float = 1,
    output: Path = Path("benchmarks/results/neighbors.json"),
    page: Path = SIZING_PAGE,
) -> None:
    """Measure a person's and a study's waits beside heavy sessions. SCALE multiplies sizes."""
    measure_waits = partial(measure_heavy_neighbors, step_count=steps, scale=scale)
    metrics = _run_on_new_deployment(measure_waits, output)
    _replace_section(page, "neighbors", format_neighbor_report(metrics))


def _run_on_new_deployment(
    measure: Callable[[phases.Deployment], phases.Metrics], output: Path
) -> phases.Metrics:
    """Return the metrics, and write them to `output` as JSON."""
    start_time = time.monotonic()
    metrics = {"core_count": os.cpu_count() or 1, "load_average": os.getloadavg()[0]}
    with TemporaryDirectory() as directory, phases.Deployment(Path(directory)) as deployment:
        metrics |= measure(deployment)
    metrics["seconds"] = time.monotonic() - start_time
    rounded_metrics = {name: round(value, 4) for name, value in metrics.items()}
    output.write_text(json.dumps(rounded_metrics, indent=2) + "\n")
    return metrics


def _replace_section(page: Path, name: str, report: str) -> None:
    start_marker, end_marker = f"<!-- {name} -->\n", f"<!-- end of {name} -->"
    prefix, remainder = page.read_text(encoding="utf-8").split(start_marker)
    suffix = remainder[remainder.index(end_marker) :]
    page.write_text(f"{prefix}{start_marker}{report}\n{suffix}", encoding="utf-8")
    print(report)


app()
