"""The HTML report, as a browser shows and prints it."""

import numpy as np
import pandas as pd
import pytest

from steelyard.column_layout import split_columns
from steelyard.report import RENDERERS, ReportData
from steelyard.report.figures import compute_ticks, format_ticks
from tests.helpers.problems import answer_queries
from tests.sdk.wall_study import RUN_COUNT, WALL_SPEC, make_wall_runs
from tests.web.conftest import browser  # noqa: F401

A4_TEXT_WIDTH_PIXELS = 680


@pytest.fixture
def open_report(browser):  # noqa: F811
    page = browser.new_page(viewport={"width": A4_TEXT_WIDTH_PIXELS, "height": 900})
    page.emulate_media(media="print")

    def load_report(session, **options):
        page.set_content(RENDERERS["report.html"](ReportData(session, **options)))
        return page

    yield load_report
    page.close()


def test_study_report_holds_the_evidence(wall_session, open_report):
    runs = wall_session.evaluations()
    wall_session.exclude_runs([runs[3].id], reason="<i>wrong</i> template")
    wall_session.update_spec(WALL_SPEC | {"seed": 41, "constraints": ["cost <= 1500"]})
    page = open_report(wall_session)
    text = page.inner_text("body")
    assert f"Steelyard {wall_session.message.version} on" in text
    assert "with seed 41" in text
    assert f"{runs[3].id} is excluded: <i>wrong</i> template" in text
    assert all(run.id in text for run in runs)
    assert all(entry.description in text for entry in wall_session.list_history())
    assert "are poor" not in text
    plot = page.locator("figure", has_text="Cross-validated error of energy (kWh)")
    assert plot.locator("circle").count() == RUN_COUNT - 1
    assert page.locator("figure", has_text="hypervolume after each run").count() == 1
    assert page.locator("tr:has(.bar) th").all_inner_texts() == ["thickness (m)", "glazing"]


def test_poor_surrogate_is_stated_next_to_the_menu(client, open_report):
    session = client.create_session(WALL_SPEC)
    noise = np.random.default_rng(0).normal(2000, 300, RUN_COUNT)
    session.import_runs(make_wall_runs().assign(energy=noise))
    text = open_report(session).inner_text("body")
    assert text.index("Predictions of energy (kWh) are poor") < text.index("What it was chosen")


def test_group_report_holds_everyones_answers(sqlite_service, client, table_session, open_report):
    for person, answer_count in (("ann", 2), ("bo", 1)):
        answer_queries(table_session.as_person(person), answer_count)
    for joint in ("", "mean"):
        assert open_report(table_session, joint=joint).locator(".answers strong").count() == 3
    content = open_report(table_session, joint="mean").content()
    assert "What matters to the group" in content
    assert "to ann (" in content
    assert "to you" not in content

    token = client.create_token("decision_maker", [table_session.id], "bo")
    own_session = sqlite_service.create_client(token.secret).get_session(table_session.id)
    page = open_report(own_session.as_person("bo"), joint="mean")
    assert page.locator(".answers strong").count() == 1
    assert "to ann" not in page.content()


def test_wide_tables_print_every_column_within_a4(client, open_report):
    names = [f"annual_heating_demand_{index} [kWh]" for index in range(12)]
    table = pd.DataFrame(np.random.default_rng(0).uniform(1e5, 1e7, (14, 12)), columns=names)
    table.insert(0, "name", [f"{'x' * 60} {index}" for index in range(14)])
    table["year"] = 2019
    spec = {"objectives": [{"name": name, "goal": "minimize"} for name in names]}
    session = client.create_session(spec, table)
    answer_queries(session, 1, lambda outcomes: -sum(outcomes.values()))
    page = open_report(session, menu_size=10)
    right_edge = "cells => Math.max(...cells.map(cell => cell.getBoundingClientRect().right))"
    assert page.locator("th, td").evaluate_all(right_edge) <= A4_TEXT_WIDTH_PIXELS + 1
    headers = page.locator("thead th").all_inner_texts()
    for rank, design in enumerate(session.get_menu(10), 1):
        assert f"Design {rank}\n{design.inputs['name']}" in headers
    assert sum("(kWh)" in header for header in headers) == len(names)
    assert "2,019" not in page.inner_text("body")


def test_long_tick_labels_are_scientific():
    assert format_ticks([0.0, 2.5e9, 1e10]) == ["0", "2.5e9", "1e10"]
    assert format_ticks([0.0, 25000.0]) == ["0", "25,000"]


def test_split_columns_keeps_every_column_in_the_fewest_parts():
    assert split_columns([5, 10, 10, 10, 10], 1, 40) == [[0, 1, 2], [0, 3, 4]]
    assert split_columns([5, 10, 90, 10], 1, 40) == [[0, 1], [0, 2], [0, 3]]
    assert split_columns([5], 1, 2) == [[0]]


def test_ticks_are_round_and_within_the_limits():
    assert compute_ticks(-3, 47, 5) == [0, 10, 20, 30, 40]
    generator = np.random.default_rng(0)
    for low, width in zip(
        generator.normal(0, 50, 200), 10 ** generator.uniform(-6, 6, 200), strict=True
    ):
        ticks = compute_ticks(low, low + width, 4)
        assert 2 <= len(ticks) <= 7
        assert low <= ticks[0] < ticks[-1] <= low + width
