"""The building study on Redis and Celery, killed halfway: python -m benchmarks.guided.building"""

import argparse
import json
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.guided.building_report import (
    COMPILED_SPEC,
    RECORD_PATH,
    ROOT,
    SCENARIO_COUNT,
    Record,
    write_report,
)
from examples.building import simulated_person
from examples.building.confirmation import get_confirmed_menu
from examples.building.simulator import SPEC_PATH
from steelyard import Design, RobustDesign, Session
from tests.helpers.processes import ServiceProcesses

SIMULATOR_COUNT, MENU_SIZE, TRIAL_BUDGET = 2, 3, 30


def start_simulators(service_processes: ServiceProcesses, session: Session) -> list[psutil.Popen]:
    command = [sys.executable, "-m", "examples.building.simulate", session.id]
    started = [
        psutil.Popen(command, cwd=ROOT, env=service_processes.environment)
        for _ in range(SIMULATOR_COUNT)
    ]
    service_processes.callback(kill_process_trees, started)
    return started


def kill_process_trees(parents: list[psutil.Popen]) -> int:
    """Send SIGKILL to `parents` and their descendants, and return the process count."""
    processes = []
    for parent in parents:
        with suppress(psutil.NoSuchProcess):
            processes += [parent, *parent.children(recursive=True)]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return len(processes)


def answer_queries_until(session: Session, run_count: int, simulators: list[psutil.Popen]) -> None:
    while (finished := session.progress().finished) < run_count:
        if any(process.poll() for process in simulators):
            raise SystemExit("A simulator process failed.")
        simulated_person.answer_query_if_due(session, finished)
        time.sleep(0.5)


def inject_outage(
    service_processes: ServiceProcesses, session: Session, running: list[psutil.Popen]
) -> dict[str, int]:
    """Kill and restart all processes, and count the acknowledged writes that were lost."""
    answers, runs = session.answers(), session.evaluations()
    killed = kill_process_trees(running) + 1
    service_processes.redis_server.kill()
    service_processes.redis_server.start()
    service_processes.start_command("up")
    recovered_answers, recovered_runs = session.answers(), session.evaluations()
    finished_runs = [run for run in runs if run.state != "open"]
    return {
        "processes killed": killed,
        "runs before": len(finished_runs),
        "runs in flight": len(runs) - len(finished_runs),
        "answers before": len(answers),
        "runs lost": sum(run not in recovered_runs for run in finished_runs),
        "answers lost": sum(answer not in recovered_answers for answer in answers),
    }


def select_by_measure(designs: list[RobustDesign]) -> dict[str, RobustDesign]:
    """Return the best design by each measure, among those that meet the chance constraint."""
    feasible = [
        design for design in designs if design.feasibility >= COMPILED_SPEC.constraint_probability
    ]
    means = np.array([list(design.mean_outcomes.values()) for design in feasible])
    return {
        "mean outcomes": feasible[(means / np.ptp(means, axis=0)).sum(1).argmin()],
        "coverage": max(feasible, key=lambda design: design.coverage),
        "proximity": max(feasible, key=lambda design: design.proximity),
    }


def run_pending_simulations(service_processes: ServiceProcesses, session: Session) -> None:
    if any(process.wait() for process in start_simulators(service_processes, session)):
        raise SystemExit("A simulator process failed.")


def confirm_and_record(service_processes: ServiceProcesses, session: Session) -> Record:
    """Confirm the menu, the baseline and each measure's best design, and return the record."""
    predicted, analysis = session.get_menu(MENU_SIZE), session.robust_analysis()
    selected = select_by_measure(analysis.designs)
    others = [Design(design.inputs, design.mean_outcomes) for design in selected.values()]
    session.confirm_menu(
        [*predicted, *others, Design(session.spec["baseline"], {})], SCENARIO_COUNT
    )
    run_pending_simulations(service_processes, session)
    confirmed = get_confirmed_menu(
        session,
        MENU_SIZE,
        SCENARIO_COUNT,
        lambda: run_pending_simulations(service_processes, session),
    )
    return {
        "predicted": [asdict(design) for design in predicted],
        "confirmed": [asdict(design) for design in confirmed],
        "picks": {name: design.inputs for name, design in selected.items()},
        "candidates": [
            [d.coverage, d.proximity, d.feasibility, *d.mean_outcomes.values()]
            for d in analysis.designs
        ],
        "study": analysis.study,
        "answers": len(session.answers()),
        "runs": [[run.state, run.inputs | run.outputs] for run in session.evaluations()],
    }


def run_study(directory: Path, budget: int) -> Record:
    with (
        ServiceProcesses(directory, "redis") as service_processes,
        service_processes.create_client(patience=300) as client,
    ):
        service = service_processes.start_command("up")
        session = client.create_session(SPEC_PATH)
        session.update(budget=budget)
        simulators = start_simulators(service_processes, session)
        answer_queries_until(session, budget // 2, simulators)
        counts = inject_outage(service_processes, session, [service, *simulators])
        print(counts, flush=True)
        if counts["runs lost"] or counts["answers lost"]:
            raise SystemExit("The outage lost acknowledged runs or answers.")
        answer_queries_until(session, budget, start_simulators(service_processes, session))
        return {"budget": budget, "outage": counts} | confirm_and_record(service_processes, session)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--trial",
        type=Path,
        metavar="DIRECTORY",
        help=f"{TRIAL_BUDGET} runs; write the report to DIRECTORY",
    )
    trial = parser.parse_args().trial
    with TemporaryDirectory() as directory:
        record = run_study(
            Path(directory), TRIAL_BUDGET if trial else COMPILED_SPEC.spec.simulator.budget
        )
    path = (trial or ROOT) / RECORD_PATH
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record) + "\n")
    write_report(trial or ROOT)


if __name__ == "__main__":
    main()
