"""The result views in a browser: robustness, simulation, explorer, and escaping of user text."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.helpers.problems import (
    KNOWN_COVERAGE_SPEC,
    TABLE_SPEC,
    make_design_table,
)
from tests.helpers.processes import wait_until
from tests.web.page_actions import (
    GET_CHART,
    SQLITE_ONLY,
    answer_by_keyboard,
    build_owner_url,
    download_text,
    expect_question,
    locate_chart_point,
    open_view,
    parse_csv,
    parse_integer,
    read_column,
    read_outcomes,
    select_goals,
)

pytestmark = SQLITE_ONLY

HTML_MARKUP = "</title></style><script>alert(1)</script><b id=injected>"
IMAGE_DATA_URI = (
    "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='30' height='20'/>"
)
COUNT_CHART_POINTS = f"""async () => {{
    const getChart = {GET_CHART};
    return [...document.querySelectorAll(".chart")].map((element) =>
        getChart(element).getOption().series.map(({{ data }}) => data.length),
    );
}}"""


def test_uncertain_session_shows_ranges_coverage_and_conditional_fronts(
    service_processes, client, open_url
):
    page = open_url(build_owner_url(service_processes, client.create_session(KNOWN_COVERAGE_SPEC)))
    expect(page.get_by_text("ranges from")).to_have_count(4)

    open_view(page, "Robustness")
    x = float(read_column(page, "The best of", "x")[0])
    coverage = read_column(page, "The best of", "Coverage")[0]
    assert x == pytest.approx(0.5, abs=0.03)
    assert parse_integer(coverage) >= 95
    for u, text in zip((0, 0.25, 0.5), read_column(page, "Which designs", "x"), strict=True):
        assert list(map(float, text.split(" to "))) == pytest.approx([u, u + 0.5], abs=0.02)
    fronts_chart = page.get_by_role("img", name="The fronts")
    expect(fronts_chart).to_have_accessible_name(re.compile(r"at u 0; .* at u 0.25; .* at u 0.5$"))
    condition_input = page.get_by_role("textbox", name="u From 0.0 to 0.5")
    for text, is_valid in ((" ", False), ("0,1", True)):
        condition_input.fill(text)
        expect(condition_input).to_have_js_property("validity.valid", is_valid)
    page.get_by_role("button", name="Show the best designs").click()
    expect(fronts_chart).to_have_accessible_name(re.compile(r"\d+ designs at u 0.1$"))

    # A pick from a front is compared by its mean outcomes: E[f] = 1 + (x - 1/4)^2 + 1/48.
    fronts_chart.click(position=locate_chart_point(fronts_chart, 0))
    mean_f = read_outcomes(page, "lower is better")[1]
    picked_x = float(page.locator(".input-table tbody td").last.inner_text())
    assert mean_f == pytest.approx(1 + (picked_x - 0.25) ** 2 + 1 / 48, abs=0.003)

    open_view(page, "Menu")
    section = download_text(page, "Report").partition("What stays good")[2]
    assert float(re.search(r">(0\.\d+)<", section)[1]) == pytest.approx(x, abs=1e-3)


def test_user_text_is_escaped_in_page_report_and_csv(service_processes, client, open_url, tmp_path):
    table = make_design_table(12).rename(columns={"comfort": HTML_MARKUP})
    table = table.assign(name=HTML_MARKUP, constructor="=1+1", picture=IMAGE_DATA_URI)
    objectives = [TABLE_SPEC["objectives"][0], {"name": HTML_MARKUP, "goal": "maximize"}]
    session = client.create_session({"name": HTML_MARKUP, "objectives": objectives}, table)
    page = open_url(client.create_token("decision_maker", [session.id], HTML_MARKUP).link)
    answer_by_keyboard(page, "cost", min, [1])
    picture = page.get_by_alt_text("Picture of Option 1")
    expect(picture).to_have_js_property("naturalWidth", 30)
    for view in ("Why", "Explore", "Answers", "People", "Menu"):
        open_view(page, view)
        expect(page).to_have_title(f"{view} · {HTML_MARKUP} · Steelyard")
        expect(page.locator("main .card").get_by_text(HTML_MARKUP).first).to_be_attached()
        assert page.locator("#injected").count() == 0

    for title in ("Menu as CSV", "Designs as CSV", "Answers as CSV"):
        rows = parse_csv(download_text(page, title))
        assert {(row["name"], row["constructor"]) for row in rows} == {(HTML_MARKUP, "'=1+1")}

    (tmp_path / "report.html").write_text(download_text(page, "Report"), encoding="utf-8")
    report = open_url((tmp_path / "report.html").as_uri())
    expect(report.locator("h1")).to_have_text(HTML_MARKUP)
    expect(report.get_by_role("heading", name=f"What matters to {HTML_MARKUP}")).to_be_visible()
    expect(report.get_by_role("img", name="Picture").first).to_have_js_property("naturalWidth", 30)
    assert report.locator("#injected, script, link, [href]").count() == 0


def test_explorer_filters_100_000_rows_and_draws_a_sample(service_processes, open_url, tmp_path):
    values = np.random.default_rng(0).integers(10_000, size=(100_000, 3))
    table = pd.DataFrame(values, columns=["cost", "comfort", "mass"])
    table.to_csv(tmp_path / "many.csv", index=False)
    page = open_url(build_owner_url(service_processes))
    page.locator("input[type=file]").set_input_files(tmp_path / "many.csv")
    select_goals(page, cost="Lower", comfort="Higher", mass="Lower")
    page.get_by_role("button", name="Start").click()
    expect_question(page, 1)
    open_view(page, "Explore")
    expect(page.locator(".filter-summary")).to_have_text("100,000 of 100,000 designs pass.")

    page.get_by_label("Highest cost").fill("2500")
    page.keyboard.press("Enter")
    expected_count = (table.cost <= 2500).sum()
    expect(page.locator(".filter-summary")).to_contain_text(f"{expected_count:,} of 100,000")
    # The cost of a redraw is bounded because the charts draw a sample of each category.
    scatter_counts, parallel_counts = page.evaluate(COUNT_CHART_POINTS)
    assert (max(scatter_counts), max(parallel_counts)) == (1500, 250)


def test_axis_brush_filters_designs(service_processes, client, open_url):
    table = make_design_table(40)
    page = open_url(
        build_owner_url(service_processes, client.create_session(TABLE_SPEC, table), "explore")
    )
    chart = page.get_by_role("img", name="parallel coordinates")
    chart.scroll_into_view_if_needed()
    # The menu arrives after the designs, and its redraw would cancel the drag gesture.
    wait_until(lambda: page.evaluate(COUNT_CHART_POINTS)[1][-1] > 0)
    box = chart.bounding_box()
    page.mouse.move(box["x"] + 52, box["y"] + 150)
    page.mouse.down()
    page.mouse.move(box["x"] + 52, box["y"] + 300, steps=3)
    page.mouse.up()
    expect(page.get_by_label("Lowest cost")).not_to_have_value("")
    low, high = (
        float(page.get_by_label(f"{bound} cost").input_value()) for bound in ("Lowest", "Highest")
    )
    expected_count = table["cost [EUR]"].between(low, high).sum()
    assert 0 < expected_count < 40
    expect(page.locator(".filter-summary")).to_have_text(f"{expected_count} of 40 designs pass.")


def test_explorer_searches_sorts_pages_and_compares(service_processes, client, open_url):
    table = make_design_table(45).assign(roof=["flat", "pitched", "green"] * 15)
    table.insert(0, "id", [f"A{index}" for index in range(45)])
    session = client.create_session(TABLE_SPEC, table)
    page = open_url(build_owner_url(service_processes, session, "menu"))
    page.get_by_label("Show").select_option("2")
    open_view(page, "Explore")
    expect(page.locator(".data-table .badge")).to_have_text(["Design 1", "Design 2"])
    menu = session.get_menu(2)
    assert read_column(page, "that pass", "name")[:2] == [x.inputs["name"] for x in menu]

    chart = page.get_by_role("img", name="A scatter plot")
    chart.hover(position=locate_chart_point(chart, 0))
    expect(page.locator(".chart-label")).to_contain_text(menu[0].inputs["name"])

    page.get_by_role("button", name="Sort by cost").click()
    page.get_by_role("button", name="Next").click()
    sorted_table = table.sort_values("cost [EUR]")
    assert read_column(page, "that pass", "name") == list(sorted_table["name"][20:40])

    page.get_by_label("Filter by roof").select_option("green")
    page.get_by_label("Search by name").fill("CABIN 1")
    for view in ("Answers", "Explore"):
        open_view(page, view)
    expect(page.locator(".filter-summary")).to_have_text("3 of 45 designs pass.")
    assert set(read_column(page, "that pass", "name")) == {"cabin 11", "cabin 14", "cabin 17"}

    page.get_by_label("Compare cabin 14").check()
    expect(page.locator(".picked-designs .design-name").last).to_have_text("cabin 14")
    label = page.locator("tr.outcome-row", has_text="cost").locator(".difference").last.inner_text()
    difference = table["cost [EUR]"][14] - menu[0].outcomes["cost"]
    assert parse_integer(label) == pytest.approx(abs(difference), abs=0.5)
    assert label.endswith("worse" if difference > 0 else "better")


def test_robustness_lists_table_scenarios_and_labels_distances(service_processes, client, open_url):
    table = pd.DataFrame(
        {
            "name": ["light", "light", "heavy", "heavy"],
            "weather": ["mild", "harsh"] * 2,
            "cost": [1, 9, 5, 6],
            "indoor": [21, 15, 22, 19],
        }
    )
    spec = {
        "variables": [{"name": "name"}],
        "uncertainties": [{"name": "weather"}],
        "objectives": [{"name": "cost", "goal": "minimize"}, {"name": "indoor", "target": 21}],
    }
    session = client.create_session(spec, table)
    page = open_url(build_owner_url(service_processes, session, "robustness"))
    columns = (read_column(page, "Which designs", header) for header in ("Condition", "name"))
    assert dict(zip(*columns, strict=True)) == {"weather mild": "light", "weather harsh": "heavy"}
    expect(page.get_by_role("combobox", name="weather").locator("option")).to_have_count(2)

    page.get_by_label("Order by").select_option("worst_case")
    header = "Worst distance of indoor from 21"
    expect(page.get_by_role("columnheader", name=header)).to_be_visible()
    assert read_column(page, "The best of", header) == ["2", "6"]
