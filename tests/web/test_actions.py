"""An action on the page does no more than was meant, and every screen shows the same result."""

import numpy as np
import pytest
from playwright.sync_api import expect

from steelyard.formatting import format_values
from steelyard.labels import format_percent
from steelyard.names import find_name_column
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.web.page_actions import (
    MOBILE_CONTEXT,
    SQLITE_ONLY,
    answer_by_keyboard,
    block_rpc,
    build_owner_url,
    double_tap,
    download_text,
    expect_question,
    open_view,
    parse_csv,
)

pytestmark = SQLITE_ONLY


@pytest.fixture
def session(client):
    return client.create_session(TABLE_SPEC, make_design_table(40))


def call_page_function(page, module_path, expression, arguments):
    """Return the JavaScript `expression` of `module` and `x`, for each `x` of `arguments`."""
    script = f"""async (items) => {{
        const module = await import("/static/{module_path}");
        return items.map((x) => {expression});
    }}"""
    return page.evaluate(script, arguments)


def test_double_tap_acts_once(service_processes, client, session, open_url):
    answer_queries(session, 2)
    page = open_url("about:blank", **MOBILE_CONTEXT)
    page.clock.install()
    page.goto(build_owner_url(service_processes, session))
    expect_question(page, 3)
    prefer_button = page.get_by_role("button", name="Prefer option 1")
    double_tap(page, prefer_button, lambda: expect_question(page, 4))

    open_view(page, "Answers")
    cards = page.locator(".answer-card")
    expect(cards).to_have_count(3)
    retract_button = page.get_by_role("button", name="Retract answer 3")
    double_tap(page, retract_button, lambda: expect(cards).to_have_count(2))

    open_view(page, "People")
    page.get_by_label("Their name").fill("finance")
    page.get_by_role("button", name="Make a link").dblclick()
    expect(page.get_by_label("The link for finance")).to_be_visible()
    assert (len(session.answers()), len(client.list_tokens(session.id))) == (2, 1)

    page.get_by_label("Their name").fill("finance")
    page.get_by_role("button", name="Make a link").click()
    expect(page.get_by_role("alert")).to_contain_text("use another name")


def test_offline_undo_is_resent_after_reload(service_processes, session, open_url):
    first_query, _ = answer_queries(session, 2)
    page = open_url(build_owner_url(service_processes, session))
    expect_question(page, 3)
    block_rpc(page, "UndoAnswer")
    page.keyboard.press("u")
    expect(page.locator("#connection-status")).to_contain_text("keeps your answer or undo")
    page.close()

    # The stored undo names its answer, so it does not retract this later one.
    [later_query] = answer_queries(session, 1)
    page = page.context.new_page()
    page.goto(build_owner_url(service_processes, session))
    expect_question(page, 3)
    assert [answer.query.id for answer in session.answers()] == [first_query.id, later_query.id]


def test_owner_keeps_access_and_only_reads_other_people(
    service_processes, client, session, open_url
):
    page = open_url(service_processes.http_url)
    page.get_by_label("Paste your link").fill(build_owner_url(service_processes, session))
    page.keyboard.press("Enter")
    expect_question(page, 1)

    page.goto(client.create_token("decision_maker", [session.id], "finance").link)
    expect(page.get_by_text("as finance")).to_be_visible()
    expect(page.get_by_role("link", name="Settings")).to_have_count(0)
    answer_by_keyboard(page, "cost", min, [1])
    page.get_by_role("link", name="Go on as the owner").click()
    expect(page.get_by_role("link", name="Settings")).to_be_visible()

    open_view(page, "People")
    page.get_by_role("link", name="finance").click()
    expect(page.get_by_text("to read only")).to_be_visible()
    expect(page.get_by_role("link", name="Questions")).to_have_count(0)
    open_view(page, "Answers")
    expect(page.locator(".answer-card")).to_have_count(1)
    expect(page.get_by_role("button", name="Retract")).to_have_count(0)


def test_download_brings_an_outdated_page_up_to_date(service_processes, session, open_url):
    page = open_url(build_owner_url(service_processes, session, "menu"))
    names = page.locator(".outcome-table .design-name")
    expect(names).to_have_count(4)
    old_names = names.all_inner_texts()
    # A hidden page does not poll, so only the download can reveal the change.
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    answer_queries(session, 3, lambda outcomes: -outcomes["cost"])
    exported_names = [row["name"] for row in parse_csv(download_text(page, "Menu as CSV"))]
    assert exported_names == names.all_inner_texts() != old_names
    expect(page.get_by_text("had changed the menu")).to_be_visible()


def test_page_formats_and_names_as_the_sdk_does(service_processes, open_url):
    page = open_url(service_processes.http_url)
    rng = np.random.default_rng(0)
    rows = [[50_000.5, 50_001.5], [2087.0, 12_413.0], [1e-7, 0.3], [2.675, 10.0], [0.1 + 0.2, 0.3]]
    rows += (rng.normal(size=(200, 3)) * 10.0 ** rng.integers(-7, 17, size=(200, 1))).tolist()
    rows += (rng.normal(size=(100, 3)) * 10.0 ** rng.integers(-6, 6, size=(100, 3))).tolist()
    expression = 'x.map(module.createFormatter(x)).map((text) => text.replace("−", "-"))'
    assert call_page_function(page, "formatting.js", expression, rows) == [
        *map(format_values, rows)
    ]

    fractions = [0, 0.001, 0.005, 0.125, 0.285, 0.995, 1, -0.004, -0.2]
    expression = 'module.formatPercent(x).replace("−", "-")'
    texts = call_page_function(page, "formatting.js", expression, fractions)
    assert texts == [*map(format_percent, fractions)]

    tables = [
        {"id": ["a", "b"], "carName": ["x", "x"]},
        {"part no": ["a", "b"], "model": ["x", "y"]},
        {"kind": ["a", "a"], "photo": ["https://a", "https://b"], "mass": [1, 2]},
    ]
    expression = "module.findNameColumn(Object.entries(x)) ?? null"
    headers = call_page_function(page, "api/designs.js", expression, tables)
    assert headers == [*map(find_name_column, tables)] == ["carName", "model", None]


def test_typed_numbers_and_column_names_are_parsed(service_processes, open_url):
    page = open_url(service_processes.http_url)
    numbers = {"0,2": 0.2, "0,125": 0.125, "−1,234.5": -1234.5, "1e-3": 0.001}
    numbers |= dict.fromkeys([" ", "1,234", "0x10", "1e999"])
    expression = "module.parseNumber(x).value ?? null"
    assert call_page_function(page, "parsing.js", expression, [*numbers]) == [*numbers.values()]

    limits = {
        "cost [EUR] <= 2000": "`cost [EUR]` <= 2000",
        '"cost [EUR]" <= 2000': "`cost [EUR]` <= 2000",
        "0-60 time < 10-60": "`0-60 time` < 10-60",
        '`0-60 time` < cost and kind == "0-60 time"': '`0-60 time` < cost and kind == "0-60 time"',
    }
    expression = 'module.quoteColumnNames(x, ["cost [EUR]", "0-60 time (s)", "kind"])'
    assert call_page_function(page, "parsing.js", expression, [*limits]) == [*limits.values()]
