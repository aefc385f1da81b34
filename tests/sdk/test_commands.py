"""The commands that change and question a session."""

import json
import os
import subprocess
import sys

import pytest

from steelyard.errors import InvalidArgumentError
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.sdk.wall_study import RUN_COUNT, WALL_SPEC, simulate_wall

GOOD_CABIN, BAD_CABIN = "cost=1200,comfort=8,energy=500", "cost=2800, comfort=1, energy=880"


def test_compare_records_an_answer_or_predicts_one(run_command, table_session):
    run_command("compare", "cabins", BAD_CABIN, GOOD_CABIN, "--best", 2, "--person", "ann")
    [answer] = table_session.as_person("ann").answers()
    assert answer.best == 1
    assert answer.query.options[1].outcomes == {"cost": 1200, "comfort": 8, "energy": 500}
    output = run_command("compare", "cabins", BAD_CABIN, GOOD_CABIN, "--person", "ann", "--json")
    assert json.loads(output)[1] > 0.8
    assert len(table_session.answers(all_people=True)) == 1
    assert "--best must be" in run_command(
        "compare", "cabins", BAD_CABIN, GOOD_CABIN, "--best", 3, expected_status=2
    )
    with pytest.raises(InvalidArgumentError, match=r'options\[0\]\["cost"\] must be a number'):
        run_command("compare", "cabins", "cost=1,200,comfort=8,energy=500", GOOD_CABIN)


def test_answers_are_listed_retracted_and_explained(run_command, table_session):
    queries = answer_queries(table_session.as_person("ann"), 3)
    answer_queries(table_session.as_person("bo"), 1)
    output = run_command("answers", "cabins", "--all")
    assert all(text in output for text in ("ann 3", "bo 1", queries[0].options[0].inputs["name"]))
    run_command("undo", "cabins", "--person", "ann", "--answer", 2)
    remaining_ids = [answer.query.id for answer in table_session.as_person("ann").answers()]
    assert remaining_ids == [queries[0].id, queries[2].id]
    output = run_command("why", "cabins", "--joint", "mean")
    assert table_session.explain(joint="mean").sentences[0] in output
    assert "Chance that it does not matter" in output


def test_update_and_fork_apply_a_spec_or_a_table(run_command, client, table_session, tmp_path):
    answer_queries(table_session, 2)
    spec_path, table_path = tmp_path / "spec.json", tmp_path / "cabins.csv"
    spec_path.write_text(json.dumps(TABLE_SPEC))
    assert run_command("update", "cabins", spec_path) == "Nothing has changed.\n"
    spec_path.write_text(json.dumps(TABLE_SPEC | {"objectives": TABLE_SPEC["objectives"][:2]}))
    assert "Kept 2 answers." in run_command("fork", "cabins", spec_path)
    assert list(client.get_session("cabins-fork").get_menu()[0].outcomes) == ["cost", "comfort"]

    make_design_table(20).to_csv(table_path, index=False)
    output = run_command("update", "cabins", "--table", table_path)
    assert "Updated: table.\nKept 2 answers." in output
    assert len(table_session.list_designs()) == 20
    assert table_session.list_history()[-1].description in run_command("history", "cabins")


def test_runs_are_excluded_included_and_corrected(run_command, wall_session):
    run_id = wall_session.evaluations()[0].id
    run_command("runs", "exclude", "wall", run_id, "--reason", "wrong template")
    assert f"{run_id} is excluded: wrong template" in run_command("runs", "list", "wall")
    assert "1 excluded" in run_command("progress", "wall")
    run_command("runs", "include", "wall", run_id)
    run_command("runs", "correct", "wall", run_id, "energy=2500", "thickness=0.06")
    run = wall_session.evaluations()[0]
    assert (run.excluded, run.inputs["thickness"]) == (False, 0.06)
    assert run.outcomes == pytest.approx({"energy": 2500, "cost": 440})


def test_runs_are_enqueued_retried_and_canceled(run_command, wall_session, tmp_path):
    table_path = tmp_path / "designs.csv"
    table_path.write_text("note,Thickness [m],glazing\nfirst,0.1,double\nsecond,0.21,triple\n")
    assert "Queued 2 runs" in run_command("runs", "enqueue", "wall", "--table", table_path)
    [run] = wall_session.lease_runs()
    assert run.inputs == {"thickness": 0.1, "glazing": "double"}
    output = run_command("progress", "wall")
    assert f"Running: {run.id}." in output
    assert "last heard from" in output
    wall_session.report_run(run.id, failure="No license.")
    assert run_command("runs", "retry", "wall") == f"Queued 1 run: {run.id}.\n"
    run_command("runs", "cancel", "wall")
    assert wall_session.progress().open == 0


def test_choices_are_parsed_by_their_type(run_command, client):
    variables = [
        {"name": "code", "choices": ["010", "10"]},
        {"name": "fan", "choices": [True, False]},
    ]
    objectives = [{"name": "energy", "goal": "minimize"}]
    session = client.create_session(WALL_SPEC | {"variables": variables, "objectives": objectives})
    run_command("runs", "enqueue", "wall", "code=010", "fan=False")
    assert session.evaluations()[0].inputs == {"code": "010", "fan": False}


@pytest.mark.usefixtures("wall_session")
def test_predict_sensitivity_and_designs_describe_the_simulator(run_command):
    arguments = ("predict", "wall", "thickness=0.1", "glazing=triple")
    [design] = json.loads(run_command(*arguments, "--json"))
    expected_energy = simulate_wall(design["inputs"])["energy"]
    assert design["outcomes"] == pytest.approx({"energy": expected_energy, "cost": 600}, rel=0.03)
    assert "(predicted)" in run_command(*arguments)
    assert "either NAME=VALUE" in run_command("predict", "wall", expected_status=2)

    indices = json.loads(run_command("sensitivity", "wall", "--json"))
    assert indices["cost"]["glazing"]["value"] == pytest.approx(0, abs=0.01)
    output = run_command("sensitivity", "wall")
    assert output.index("thickness (m)") < output.index("glazing")
    assert len(json.loads(run_command("designs", "wall", "--json"))["designs"]) >= RUN_COUNT
    assert "beaten by no other" in run_command("designs", "wall")


def test_tail_measures_of_a_target_are_labelled_as_distances(run_command, client):
    spec = {
        "name": "room",
        "variables": [{"name": "x", "choices": [20, 21, 22]}],
        "uncertainties": [{"name": "u", "choices": [-1, 1]}],
        "objectives": [
            {"name": "heat", "target": 21, "formula": "x + u"},
            {"name": "cost", "goal": "minimize", "formula": "x * (2 + u)"},
        ],
    }
    session = client.create_session(spec)
    output = run_command("robust", "room", "--by", "worst_case")
    assert "worst distance of heat from 21" in output
    assert "worst cost" in output
    row = session.robust_analysis().to_dataframe().set_index("x").loc[22]
    assert (row["heat"], row["heat_worst_case_distance"], row["cost_worst_case"]) == (22, 2, 66)


def test_console_without_a_character_prints_a_substitute(sqlite_service, client):
    objectives = [{"name": "CO₂", "goal": "minimize", "formula": "x", "unit": "kg/m²"}]
    variables = [{"name": "x", "choices": [1, 2]}]
    session = client.create_session({"objectives": objectives, "variables": variables})
    server = sqlite_service.api_server
    variables = {"STEELYARD_ADDRESS": server.address, "STEELYARD_TOKEN": server.owner_token}
    command = [sys.executable, "-c", "from steelyard.cli import main; main()", "menu", session.id]
    environment = os.environ | variables | {"PYTHONIOENCODING": "ascii"}
    assert rb"CO\u2082 (kg/m^2)" in subprocess.check_output(command, env=environment)
