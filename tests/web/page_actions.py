"""User actions on the page, and functions that read what it displays."""

import csv
import io
import re

from playwright.sync_api import expect

from tests.helpers.processes import sqlite_only

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# The gateway does not depend on the storage backend, so one backend is sufficient.
SQLITE_ONLY = sqlite_only
CLOCK_PAUSE_DELAY_SECONDS = 30
MOBILE_CONTEXT = {"viewport": {"width": 360, "height": 740}, "has_touch": True}

GET_CHART = """(await import("/static/vendor/echarts/echarts.esm.min.js")).getInstanceByDom"""


def build_owner_url(service_processes, session=None, view=""):
    route = f"&session={session.id}&view={view}" if session else ""
    return f"{service_processes.http_url}/#token={service_processes.token}{route}"


def open_view(page, title):
    page.get_by_role("navigation").get_by_role("link", name=title).click()


def expect_question(page, question_number):
    expect(page.get_by_role("heading", name=f"Question {question_number} Which")).to_be_visible()


def read_outcomes(page, objective):
    """Return the displayed values of `objective`, one per design."""
    values = page.locator("tr.outcome-row", has_text=objective).locator(".value")
    values.first.wait_for()
    return [float(text.strip("≈\u00a0").replace(",", "")) for text in values.all_inner_texts()]


def answer_by_keyboard(page, objective, select_best, question_numbers):
    """Answer each question with the option that `select_best` (min or max) of `objective` gives."""
    for question_number in question_numbers:
        expect_question(page, question_number)
        values = read_outcomes(page, objective)
        page.keyboard.press(str(values.index(select_best(values)) + 1))
    expect_question(page, question_numbers[-1] + 1)


def double_tap(page, locator, wait_for_reaction):
    """Tap twice at one point, the second time once `wait_for_reaction` has returned.

    The page's clock, which the caller has installed, is paused meanwhile. The interval that the
    page measures between the taps therefore does not depend on the machine's load.
    """
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    point = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + CLOCK_PAUSE_DELAY_SECONDS)
    page.touchscreen.tap(*point)
    wait_for_reaction()
    page.touchscreen.tap(*point)
    page.clock.resume()


def block_rpc(page, method_name):
    """Make the RPC fail as a network error in this tab, also after a reload, until `unblock_rpc`.

    The browser's own interception can miss a request while it starts or the page unloads.
    """
    script = f"""{{
        const originalFetch = fetch;
        window.fetch = (url, options) =>
            url.endsWith("{method_name}") && !sessionStorage.getItem("unblocked")
                ? Promise.reject(new TypeError("Failed to fetch"))
                : originalFetch(url, options);
    }}"""
    page.add_init_script(script)
    page.evaluate(f"() => {script}")


def unblock_rpc(page):
    page.evaluate("sessionStorage.setItem('unblocked', 'true')")


def read_column(page, table_name, header):
    """Return the texts of the column whose header starts with `header`."""
    table = page.get_by_role("region", name=table_name)
    table.wait_for()
    headers = table.locator("th").all_inner_texts()
    index = next(index for index, text in enumerate(headers) if text.startswith(header))
    return table.locator(f"td:nth-child({index + 1})").all_inner_texts()


def locate_chart_point(chart, series_index):
    """Return the position in `chart` of the first point of a series, for `hover` and `click`."""
    script = f"""async (element, index) => {{
        const instance = {GET_CHART}(element);
        const point = instance.getOption().series[index].data[0].slice(0, 2);
        const [x, y] = instance.convertToPixel({{ seriesIndex: index }}, point);
        return {{ x, y }};
    }}"""
    return chart.evaluate(script, series_index)


def parse_integer(text):
    """Return the first integer in `text`, which may have digit grouping."""
    return int(re.search(r"\d[\d,]*", text)[0].replace(",", ""))


def select_goals(page, **goals_by_column):
    for column, goal in goals_by_column.items():
        page.get_by_role("radiogroup", name=column).get_by_text(goal).click()


def download_text(page, button_name):
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).click()
    return download.value.path().read_text(encoding="utf-8-sig")


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))
