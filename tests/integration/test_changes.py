"""A study goes on after its spec, table or runs change, with real workers."""

import pytest

from tests.helpers.in_process_service import InProcessService
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table

X = {"name": "x", "low": 0, "high": 1}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with InProcessService(tmp_path_factory.mktemp("changes")) as service:
        yield service.owner_client


def minimize(**formulas):
    return [{"name": name, "goal": "minimize", "formula": text} for name, text in formulas.items()]


def prefer_low_f(outcomes):
    return -outcomes["f"]


def test_menu_follows_replaced_table_and_survives_export(client, tmp_path):
    table = make_design_table(12)
    session = client.create_session(TABLE_SPEC, table)
    answer_queries(session, 3)
    best_design = session.get_menu()[0]

    table["cost [EUR]"] *= 2
    change = session.replace_table(table[::-1].reset_index(drop=True))
    client.export_session(session.id, tmp_path / "export")
    session.delete()
    session = client.import_session(tmp_path / "export")

    assert (change.kept_answer_count, change.dropped_answer_count) == (3, 0)
    new_best_design = session.get_menu()[0]
    assert new_best_design.inputs == best_design.inputs
    assert new_best_design.outcomes["cost"] == 2 * best_design.outcomes["cost"]
    assert answer_queries(session, 1)


def test_search_continues_with_new_variable_and_formula(client):
    spec = {"variables": [X], "objectives": minimize(f="x ** 2", g="(x - 1) ** 2")}
    session = client.create_session(spec)
    answer_queries(session, 2, prefer_low_f)
    assert client.fork_session(session.id).get_menu()[0].inputs == session.get_menu()[0].inputs

    y = {"name": "y", "low": 0, "high": 1, "previous_value": 0}
    objectives = minimize(f="x ** 2 + 5 - y", g="(x - 1) ** 2")
    assert (
        session.update_spec({"variables": [X, y], "objectives": objectives}).kept_answer_count == 2
    )

    [design] = session.get_menu(1)
    assert design.inputs["y"] > 0.9
    assert design.outcomes["f"] == pytest.approx(design.inputs["x"] ** 2 + 5 - design.inputs["y"])


def test_study_recovers_from_wrong_run_and_takes_new_objective(client):
    def simulate(inputs):
        x = inputs["x"]
        return {"f": x + 1, "g": 2 - x, "h": 1 + (x - 0.5) ** 2}

    simulator = {"speed": "slow", "budget": 4}
    spec = {"variables": [X], "objectives": minimize(f="", g=""), "simulator": simulator}
    session = client.create_session(spec)
    [queued_run] = session.enqueue_runs([{"x": 0.25}])
    assert session.progress().last_contact_time is None
    [leased_run] = session.lease_runs()
    assert list(session.progress().running_run_ids) == [queued_run.id]
    assert session.progress().last_contact_time is not None
    session.report_run(leased_run.id, {"f": 0.5, "g": 0.5, "h": 0.5})
    session.run_simulator(simulate)
    assert [design.inputs for design in session.get_menu()] == [{"x": 0.25}]

    session.exclude_runs([leased_run.id], "Wrong template.")
    assert {"x": 0.25} not in [design.inputs for design in session.get_menu()]
    answer_queries(session, 1, prefer_low_f)

    session.correct_run(leased_run.id, simulate({"x": 0.25}))
    session.include_runs([leased_run.id])
    change = session.update_spec(spec | {"objectives": minimize(f="", g="", h="")})
    assert (change.kept_answer_count, change.kept_run_count) == (1, 4)
    menu = session.get_menu()
    assert len(menu) == 4
    for design in [*menu, *session.answers()[0].query.options]:
        assert design.outcomes == pytest.approx(simulate(design.inputs))
