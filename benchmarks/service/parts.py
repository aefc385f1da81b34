"""Each part scales one dimension of a session, and measures the steps that depend on it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.request import Request, urlopen

import pandas as pd

from benchmarks.service import lifecycle, steps
from benchmarks.service.harness import Harness
from benchmarks.service.measurement import Measurement
from benchmarks.service.problems import RastriginProblem, make_pareto_table, make_scenario_table
from tests.web.page_actions import build_owner_url

STORES = ("SQLite", "Redis")

# Keyed by (store, size), and then by step name.
PartResults = dict[tuple[str, int], dict[str, Measurement]]


@dataclass(frozen=True)
class Part:
    """A group of steps. With no `typical_size`, it runs once and starts its own processes."""

    description: str
    run: Callable[[Harness, int], None]
    typical_size: int = 0


def scale_rows(harness: Harness, row_count: int) -> None:
    spec, table = make_pareto_table(harness.rng, row_count, 9)
    session = steps.measure_upload(harness, spec, table)
    steps.measure_elicitation(harness, session)
    csv_options = ["--csv", "designs", "-o", harness.prepare_path("designs.csv")]
    harness.measure_cli("report, every design as CSV", session.id, *csv_options)
    constraints = [f"f0 <= {table.f0.median()}"]
    harness.measure_sdk(
        "add a limit, to the next menu",
        lambda: (session.update(constraints=constraints), session.get_menu()),
    )
    steps.measure_export_and_import(harness, session)
    steps.measure_page_upload(harness, spec)


def scale_objectives(harness: Harness, objective_count: int) -> None:
    steps.measure_elicitation(
        harness,
        steps.measure_upload(harness, *make_pareto_table(harness.rng, 3000, objective_count)),
    )


def scale_answers(harness: Harness, answer_count: int) -> None:
    session = harness.client.create_session(*make_pareto_table(harness.rng, 3000, 6))
    for _ in range(answer_count):
        steps.answer_query(harness, session)
    steps.measure_next_query(
        harness, "next question, after thinking for 1 s", session, 3, think_seconds=1
    )
    steps.measure_elicitation(harness, session, "Answers", "People")
    harness.measure_sdk("list the answers", session.answers)
    harness.measure_sdk("undo, to the question", lambda: (session.undo(), session.next_query()))
    harness.measure_cli("menu", session.id)
    harness.measure_cli("why", session.id)
    steps.answer_query(harness, session.as_person("guest"))
    harness.measure_sdk("joint menu of two people", partial(session.get_menu, joint="worst_off"))
    steps.measure_export_and_import(harness, session)


def scale_variables(harness: Harness, variable_count: int) -> None:
    problem = RastriginProblem.from_rng(harness.rng, variable_count)
    session = harness.client.create_session(problem.build_spec())
    harness.measure_sdk("first question", session.next_query)
    steps.measure_elicitation(harness, session)
    session = harness.client.create_session(problem.build_spec(speed="fast"))
    with session.simulating(problem, vectorised=True):
        harness.measure_sdk("fast simulator, first question", session.next_query)
        steps.measure_next_query(harness, "fast simulator, next question", session, 5)


def scale_runs(harness: Harness, run_count: int) -> None:
    problem = RastriginProblem.from_rng(harness.rng, 5)
    session = harness.client.create_session(
        problem.build_spec(is_uncertain=True, speed="slow", budget=1)
    )
    runs_path = harness.prepare_path("runs.csv", problem.sample_runs(harness.rng, run_count))
    harness.measure_cli("runs import", session.id, runs_path)
    run_simulator = partial(session.run_simulator, problem, progress=False)
    harness.measure_sdk("choose a run, before any answer", run_simulator)
    steps.measure_analysis(harness, session)
    harness.measure_sdk("first question", session.next_query)
    steps.measure_elicitation(harness, session, "Simulation")
    session.update(budget=2)
    harness.measure_sdk("choose a run, guided by answers", run_simulator)
    steps.measure_next_query(harness, "next question, after a new run", session, 1)
    harness.measure_cli("runs list", session.id)
    harness.measure_cli("confirm", session.id, "--size", 1, "--scenarios", 2)
    run_simulator()
    harness.measure_cli("update", session.id, "--budget", 4)
    batch_path = harness.prepare_path("batch.csv")
    harness.measure_cli("runs export, one run", session.id, "-n", 1, "-o", batch_path)
    exported_runs = pd.read_csv(batch_path)
    session.import_runs(exported_runs.assign(**problem(exported_runs)))
    mean_outputs = json.dumps(pd.read_csv(runs_path)[["f0", "f1", "f2"]].mean().to_dict())
    harness.measure_cli("simulate, one run", session.id, "--", "echo", mean_outputs)
    steps.measure_export_and_import(harness, session)


def scale_scenarios(harness: Harness, scenario_count: int) -> None:
    session = steps.measure_upload(harness, *make_scenario_table(harness.rng, 100, scenario_count))
    steps.measure_analysis(harness, session)
    steps.measure_elicitation(harness, session, "Robustness")


def scale_designs(harness: Harness, design_count: int) -> None:
    session = harness.client.create_session(
        RastriginProblem.from_rng(harness.rng, 2).build_spec(is_uncertain=True)
    )
    harness.measure_sdk("first question", session.next_query)
    steps.measure_analysis(harness, session, design_count=design_count, scenario_count=256)


def scale_sessions(harness: Harness, session_count: int) -> None:
    client, service = harness.client, harness.service
    create_session = partial(client.create_session, *make_pareto_table(harness.rng, 50, 3))
    for _ in range(session_count - len(client.list_sessions()) - 1):
        create_session().next_query()
    session = harness.measure_sdk("create one more", create_session)
    harness.measure_sdk("first question", session.next_query)
    steps.measure_next_query(harness, "next question, answering at once", session, 7)
    harness.measure_sdk("list the sessions", client.list_sessions)
    harness.measure_cli("sessions")
    harness.measure_cli("link", session.id)
    harness.measure_cli("token list")
    with harness.open_page() as page:
        harness.measure_page(
            "list the sessions", partial(page.goto, build_owner_url(service)), "Or go on"
        )
    headers = {"Authorization": f"Bearer {service.token}"}
    metrics_request = Request(f"{service.http_url}/metrics", headers=headers)
    harness.measure_step("HTTP: metrics", lambda: urlopen(metrics_request).read())
    backup_path = harness.prepare_path("backup.zip")
    harness.measure_cli("backup", "-o", backup_path)
    harness.measure_cli("delete", session.id, "--yes")
    for other_session in client.list_sessions():
        other_session.delete()
    harness.measure_cli("restore", backup_path)


PARTS = {
    "start-up": Part("a table of 1,000 rows × 3 objectives", lifecycle.measure_startup),
    "rows": Part("a table with 9 objectives", scale_rows, 10_000),
    "objectives": Part("a table of 3,000 rows", scale_objectives, 3),
    "answers": Part("a table of 3,000 rows × 6 objectives", scale_answers, 30),
    "variables": Part(
        "a search of 3 objectives, by formulas or a fast simulator", scale_variables, 5
    ),
    "runs": Part(
        "a slow simulator with 5 variables, 1 uncertainty and 3 objectives", scale_runs, 100
    ),
    "scenarios": Part("a table of 100 designs × scenarios, with 3 objectives", scale_scenarios, 50),
    "designs": Part("an analysis of formulas, in 256 scenarios × 3 objectives", scale_designs, 200),
    "sessions": Part("tables of 50 rows × 3 objectives", scale_sessions, 30),
    "recovery": Part("a table of 3,000 rows × 6 objectives", lifecycle.measure_recovery),
}
