"""Managing a decision from the page: its spec, its table, forking and deleting."""

import pytest
from playwright.sync_api import expect

from steelyard.errors import NotFoundError
from tests.helpers.problems import (
    SLOW_SIMULATOR_SPEC,
    TABLE_SPEC,
    answer_queries,
    make_design_table,
)
from tests.web.page_actions import SQLITE_ONLY, build_owner_url, open_view, select_goals

pytestmark = SQLITE_ONLY


def save_settings(page):
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("heading", name="Saved")).to_be_visible()


def test_owner_edits_replaces_forks_and_deletes(service_processes, client, open_url, tmp_path):
    table = make_design_table(30)
    table.loc[4, "comfort"] = -9999
    spec = TABLE_SPEC | {"objectives": TABLE_SPEC["objectives"][:2], "seed": 7}
    session = client.create_session(spec, table)
    answer_queries(session, 2, lambda outcomes: outcomes["comfort"])
    page = open_url(build_owner_url(service_processes, session, "settings"))

    page.get_by_label("Name of the decision").fill("huts")
    select_goals(page, comfort="Lower")
    page.get_by_label("Another objective").fill("energy (kWh)")
    page.get_by_role("button", name="Add").click()
    page.get_by_label("Limits").fill("cost [EUR] <= 2800")
    page.get_by_label("Baseline").fill("2")
    save_settings(page)
    expect(page.get_by_text("Kept 2 answers.")).to_be_visible()
    saved_spec = session.refresh().message.spec
    assert [objective.goal for objective in saved_spec.objectives] == ["minimize"] * 3
    assert (saved_spec.name, saved_spec.seed) == ("huts", 7)
    assert saved_spec.baseline["row"].number_value == 2

    open_view(page, "Menu")
    expect(page.get_by_text("The limits are: `cost [EUR]` <= 2800")).to_be_visible()
    page.get_by_text("1 row set aside").click()
    expect(page.locator("details.note li")).to_contain_text("-9999")
    expect(page.locator("details.note li")).not_to_contain_text("--keep-row")
    page.get_by_role("button", name="This row is real").click()
    expect(page.locator("tr.outcome-row .value", has_text="−9,999")).to_be_visible()

    open_view(page, "Settings")
    make_design_table(50).to_csv(tmp_path / "more.csv", index=False)
    page.locator("input[type=file]").set_input_files(tmp_path / "more.csv")
    page.get_by_role("button", name="Replace the table").click()
    expect(page.get_by_text("It has 50 rows")).to_be_visible()

    select_goals(page, comfort="Higher")
    page.get_by_role("button", name="Save as a copy").click()
    expect(page).to_have_title("Settings · Copy of huts · Steelyard")
    fork = client.get_session("Copy of huts")
    assert (fork.message.spec.objectives[1].goal, len(fork.answers())) == ("maximize", 2)

    page.get_by_role("button", name="Delete this decision").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_role("heading", name="Choose a design")).to_be_visible()
    with pytest.raises(NotFoundError):
        fork.refresh()
    assert session.refresh().message.spec.objectives[1].goal == "minimize"


def test_session_owner_edits_study_without_overwriting_other_changes(client, open_url):
    session = client.create_session(SLOW_SIMULATOR_SPEC)
    page = open_url(client.create_token("owner", [session.id]).link + "&view=settings")
    for label, text in {"Budget": "9", "Highest of x": "0,8", "Baseline of x": "0.5"}.items():
        page.get_by_label(label).fill(text)
    expect(page.get_by_role("button", name="Save as a copy")).to_have_count(0)
    save_settings(page)
    spec = session.refresh().message.spec
    assert (spec.simulator.budget, spec.variables[0].high) == (9, 0.8)
    assert spec.baseline["x"].number_value == 0.5

    session.update_spec(SLOW_SIMULATOR_SPEC | {"name": "renamed elsewhere"})
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert session.refresh().name == "renamed elsewhere"
