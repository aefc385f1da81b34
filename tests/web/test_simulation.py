"""Sessions with a simulator in a browser: run states, predictions, and the cost of an action."""

import re

import pytest
from playwright.sync_api import expect

from tests.helpers.problems import KNOWN_COVERAGE_SPEC, SLOW_SIMULATOR_SPEC, evaluate_quadratics
from tests.helpers.processes import wait_until
from tests.web.page_actions import (
    SQLITE_ONLY,
    build_owner_url,
    expect_question,
    open_view,
    parse_integer,
    read_column,
    read_outcomes,
)

pytestmark = SQLITE_ONLY

# The simulator computes f, and g is an exact formula.
MIXED_OBJECTIVES = [
    {"name": "f", "goal": "minimize"},
    {"name": "g", "goal": "minimize", "formula": "1 + (x - 1) ** 2"},
]


def evaluate_under_uncertainty(inputs):
    return {"f": 1 + (inputs["x"] - inputs["u"]) ** 2}


def create_uncertain_session(client, **simulator):
    spec = KNOWN_COVERAGE_SPEC | {"objectives": MIXED_OBJECTIVES, "simulator": simulator}
    return client.create_session(spec)


def test_page_follows_runs_and_changes_them(service_processes, client, open_url):
    session = client.create_session(SLOW_SIMULATOR_SPEC)
    page = open_url(build_owner_url(service_processes, session))
    status = page.locator(".simulator-status")
    expect(status.get_by_text(f"steelyard simulate {session.id}")).to_be_visible()
    guest_page = open_url(client.create_token("decision_maker", [session.id], "finance").link)
    expect(guest_page.get_by_text("The owner of this decision can start one")).to_be_visible()
    expect(guest_page.locator("main")).not_to_contain_text("steelyard")

    session.lease_runs(lease_seconds=1)
    expect(status).to_contain_text("stopped responding")
    [run] = session.lease_runs()
    expect(status).to_contain_text("1 run in progress. A simulator was last heard from")

    open_view(page, "Simulation")
    failure = "\n".join(f"line {number} of the traceback" for number in range(40))
    session.report_run(run.id, failure=failure)
    expect(page.locator(".badge", has_text="failed")).to_be_visible()
    page.get_by_role("button", name=f"Details of {run.id}").click()
    assert page.locator("dialog pre").inner_text() == failure
    page.get_by_role("button", name="Retry (1 run)").click()
    expect(page.locator("dialog")).to_have_count(0)

    session.run_simulator(evaluate_quadratics)
    expect(page.get_by_role("cell", name="succeeded")).to_have_count(4)
    expect(status).to_contain_text("The budget is spent")
    assert all(read_column(page, "The runs", "Started"))
    expect_question(guest_page, 1)

    page.get_by_role("button", name=f"Details of {run.id}").click()
    page.get_by_label("Reason to exclude").fill("wrong mesh")
    page.get_by_role("button", name="Exclude").click()
    expect(page.get_by_role("cell", name="excluded wrong mesh")).to_be_visible()
    assert [x.id for x in session.evaluations() if x.excluded] == [run.id]


def test_predictions_are_marked_and_runs_state_their_cost(service_processes, client, open_url):
    session = create_uncertain_session(client, speed="slow", budget=10)
    session.run_simulator(evaluate_under_uncertainty)
    page = open_url(client.create_token("decision_maker", [session.id], "finance").link)
    page.get_by_role("button", name="Prefer option 1").click()
    expect_question(page, 2)
    for view, table_name, prefix in (
        ("Answers", "The options", ""),
        ("Explore", "that pass", ""),
        ("Robustness", "The best of", "Mean "),
    ):
        open_view(page, view)
        assert all("≈" in text for text in read_column(page, table_name, f"{prefix}f"))
        assert not any("≈" in text for text in read_column(page, table_name, f"{prefix}g"))
    open_view(page, "Menu")
    expect(page.locator("tr.outcome-row").first.locator(".value").first).to_contain_text("≈")
    expect(page.locator("tr.outcome-row").last).not_to_contain_text("≈")
    expect(page.get_by_role("button", name="Queue the runs")).to_have_count(0)

    page.goto(build_owner_url(service_processes, session, "what-if"))
    page.get_by_label("Slide x").fill("150")
    expect(page.locator(".input-table tbody td").last).to_have_text(re.compile(r"^0\.750*$"))
    expected_f = session.predict_outcomes({"x": 0.75}).outcomes["f"]
    assert read_outcomes(page, "lower is better")[1] == pytest.approx(expected_f, abs=1e-3)
    expect(page.locator(".sensitivity-chart").last.locator("li").last).to_contain_text("u0%")
    page.get_by_role("button", name="Run this one").dblclick()
    expect(page.get_by_text("The run is queued")).to_be_visible()
    assert [run.inputs["x"] for run in session.evaluations()[10:]] == [0.75]

    open_view(page, "Menu")
    stated_count = parse_integer(page.get_by_text("That spends up to").inner_text())
    page.get_by_role("button", name="Queue the runs").click()
    assert wait_until(lambda: session.progress().open - 1) == stated_count


def test_fast_simulator_spends_only_the_stated_evaluations(service_processes, client, open_url):
    session = create_uncertain_session(client, speed="fast")

    def spend_evaluations(button_name, result):
        button = page.get_by_role("button", name=button_name)
        stated_count = parse_integer(button.locator("..").inner_text())
        finished_count = session.progress().finished
        button.click()
        expect(result).to_be_visible()
        assert stated_count / 2 < session.progress().finished - finished_count <= stated_count

    with session.simulating(evaluate_under_uncertainty, vectorised=True):
        session.get_menu()
        page = open_url(build_owner_url(service_processes, session, "what-if"))
        spend_evaluations("Evaluate it", page.get_by_text("Yours").first)
        spend_evaluations("Work it out", page.locator(".sensitivity-chart").first)
        open_view(page, "Robustness")
        spend_evaluations("Run the analysis", page.get_by_role("img", name="The fronts"))
        finished_count = session.progress().finished
        page.get_by_label("Order by").select_option("worst_case")
        expect(page.get_by_role("columnheader", name="Worst f")).to_be_visible()
    assert session.progress().finished == finished_count


def test_pending_analysis_shows_progress_and_can_be_stopped(service_processes, client, open_url):
    session = create_uncertain_session(client, speed="fast")
    page = open_url(build_owner_url(service_processes, session, "robustness"))
    page.get_by_role("button", name="Run the analysis").click()
    expect(page.get_by_text("The session waits for a simulator.", exact=True)).to_be_visible()
    page.get_by_role("button", name="Stop the analysis").click()
    expect(page.get_by_text("The analysis is stopped")).to_be_visible()
