"""Reports, CSV exports and links to the page."""

import html
import sys
import webbrowser
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from steelyard import Client
from steelyard.cli.browser import open_page
from steelyard.errors import PermissionDeniedError
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.web.page_actions import SQLITE_ONLY, parse_csv

pytestmark = SQLITE_ONLY


def parse_fragment(url):
    return {name: value for name, [value] in parse_qs(urlsplit(url.strip()).fragment).items()}


def test_report_and_csv_exports_match_session(service_processes, client, tmp_path):
    table = make_design_table(20)
    session = client.create_session(TABLE_SPEC | {"constraints": ["cost <= 2500"]}, table)
    answer_queries(session, 3)

    def export_report(name, *options):
        service_processes.run_cli("report", session.id, "-o", tmp_path / name, *options)
        return (tmp_path / name).read_text(encoding="utf-8-sig")

    report, menu = export_report("report.html"), session.get_menu()
    expected_texts = [
        menu.advice.text,
        *(html.escape(text, quote=False) for text in session.explain().sentences),
        "cost &lt;= 2500",
    ]
    assert all(
        text in report for text in expected_texts + [design.inputs["name"] for design in menu]
    )

    designs = parse_csv(export_report("designs.csv", "--csv", "designs"))
    feasible_names = table["name"][table["cost [EUR]"] <= 2500]
    assert len(designs) == 20
    assert {row["name"] for row in designs if row["feasible"] == "True"} == set(feasible_names)
    assert all(row["name"] == table["name"][int(row["row"]) - 1] for row in designs)

    preferred_rows = [
        row for row in parse_csv(export_report("a.csv", "--csv", "answers")) if row["verdict"]
    ]
    expected_indices = [answer.best for answer in session.answers()]
    assert [int(row["option"]) - 1 for row in preferred_rows] == expected_indices


def test_session_link_is_scoped_to_one_session(service_processes, client):
    session, other_session = (
        client.create_session(TABLE_SPEC, make_design_table(5)) for _ in range(2)
    )
    route = parse_fragment(service_processes.run_cli("link", session.id, "--person", "R&D"))
    assert (route["session"], route["person"]) == (session.id, "R&D")
    with Client(service_processes.address, route["token"]) as guest_client:
        assert guest_client.get_session(session.id).name == "cabins"
        with pytest.raises(PermissionDeniedError):
            guest_client.get_session(other_session.id)


@pytest.mark.parametrize(
    ("display", "browser_name", "should_open"),
    [(":0", "firefox", True), (":0", "lynx", False), ("", "x", False)],
)
def test_page_opens_only_in_graphical_browser(
    client, monkeypatch, display, browser_name, should_open
):
    session, opened_urls = client.create_session(TABLE_SPEC, make_design_table(5)), []

    def record_url(url):
        opened_urls.append(url)
        return True

    browser = SimpleNamespace(name=browser_name, open=record_url)
    monkeypatch.setattr(webbrowser, "get", lambda: browser)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    with open_page(client, session) as was_opened:
        assert was_opened == should_open
        assert len(client.list_tokens(session.id)) == int(should_open)
    assert client.list_tokens(session.id) == []
    assert [parse_fragment(url)["session"] for url in opened_urls] == (
        [session.id] if should_open else []
    )
