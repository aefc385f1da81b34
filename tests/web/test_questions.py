"""Uploading a table and answering queries in a browser."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.helpers.problems import TABLE_SPEC, make_design_table
from tests.web.page_actions import (
    MOBILE_CONTEXT,
    SQLITE_ONLY,
    answer_by_keyboard,
    block_rpc,
    build_owner_url,
    download_text,
    expect_question,
    open_view,
    parse_csv,
    read_outcomes,
    select_goals,
    unblock_rpc,
)

pytestmark = SQLITE_ONLY


@pytest.fixture
def session(client):
    return client.create_session(TABLE_SPEC, make_design_table(40))


def test_upload_and_answers_produce_matching_menu(service_processes, client, open_url, tmp_path):
    table = make_design_table(40)
    table.to_csv(tmp_path / "cabins.csv", index=False)
    page = open_url(build_owner_url(service_processes))
    page.locator("input[type=file]").set_input_files(tmp_path / "cabins.csv")
    select_goals(page, cost="Lower", comfort="Higher", energy="Lower")
    page.get_by_role("button", name="Start").click()
    answer_by_keyboard(page, "cost", min, range(1, 6))
    assert service_processes.token not in page.url
    expect(page.locator(".stopping-advice")).to_contain_text("%")

    open_view(page, "Menu")
    expect(page.get_by_text("Chance of being the best")).to_be_visible()
    menu = client.get_session(page.url.split("session=")[1][:12]).get_menu()
    costs = [design.outcomes["cost [EUR]"] for design in menu]
    assert read_outcomes(page, "cost") == pytest.approx(costs, abs=0.5)
    assert costs[0] < table["cost [EUR]"].quantile(0.2)
    expect(page.locator("tr.outcome-row", has_text="cost").get_by_text("gives up")).to_have_count(3)
    exported_rows = parse_csv(download_text(page, "Menu as CSV"))
    assert [row["name"] for row in exported_rows] == [design.inputs["name"] for design in menu]

    open_view(page, "Why")
    expect(page.locator(".percentage-list li").first).to_contain_text("cost")
    expect(page.locator(".chart canvas")).to_have_count(3)
    expect(page.get_by_text(menu.ranking_reason)).to_be_visible()
    expect(page.get_by_label("Count in")).to_have_value("cost [EUR]")


def test_read_options_resolve_ambiguous_upload(service_processes, open_url, tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as writer:
        make_design_table(5).to_excel(writer, sheet_name="old", index=False)
        make_design_table(7).to_excel(writer, sheet_name="new", index=False)
    (tmp_path / "marks.csv").write_text("name;cost\na;1,234\nb;2,345\nTotal;3,579\n")
    page = open_url(build_owner_url(service_processes))

    page.locator("input[type=file]").set_input_files(tmp_path / "two.xlsx")
    expect(page.get_by_role("alert")).to_contain_text('"old", "new"')
    expect(page.get_by_role("alert")).not_to_contain_text("sheet=")
    page.get_by_label("Sheet").select_option("new")
    expect(page.get_by_text("7 rows.")).to_be_visible()

    page.locator("input[type=file]").set_input_files(tmp_path / "marks.csv")
    typed_values = {"Name of the decision": "marks 2", "Baseline": "3", "Limits": "cost <= 2"}
    for label, value in typed_values.items():
        page.get_by_label(label).fill(value)
    page.get_by_label("Each question shows").select_option("3")
    page.get_by_role("button", name="Read as numbers: cost").click()
    expect(page.get_by_role("alert")).to_contain_text('column "cost"')
    expect(page.get_by_role("alert")).not_to_contain_text("decimal=")
    page.get_by_label("Decimal mark").select_option(",")
    expect(page.get_by_text("1.234 to 2.345")).to_be_visible()
    page.get_by_text("1 row set aside").click()
    page.get_by_role("button", name="This row is real").click()
    expect(page.get_by_text("1.234 to 3.579")).to_be_visible()
    for label, value in (typed_values | {"Each question shows": "3"}).items():
        expect(page.get_by_label(label)).to_have_value(value)


def test_undo_reload_and_retraction_match_service_state(service_processes, session, open_url):
    page = open_url(build_owner_url(service_processes, session))
    first_costs = read_outcomes(page, "cost")
    answer_by_keyboard(page, "cost", min, [1])
    second_costs = read_outcomes(page, "cost")
    page.reload()
    expect_question(page, 2)
    assert read_outcomes(page, "cost") == second_costs != first_costs

    page.keyboard.press("u")
    expect_question(page, 1)
    assert read_outcomes(page, "cost") == first_costs
    assert session.answers() == []

    page.keyboard.press("=")
    expect_question(page, 2)
    skipped_costs = read_outcomes(page, "cost")
    page.keyboard.press("s")
    expect_question(page, 3)
    assert [(answer.same, answer.skip) for answer in session.answers()] == [
        (True, False),
        (False, True),
    ]
    open_view(page, "Answers")
    page.get_by_role("button", name="Retract answer 1").click()
    expect(page.locator(".answer-card")).to_have_count(1)
    assert [answer.skip for answer in session.answers()] == [True]

    page.get_by_role("button", name="Retract answer 1").click()
    expect(page.get_by_text("There are no answers yet")).to_be_visible()
    open_view(page, "Questions")
    for question_number, costs in enumerate((skipped_costs, first_costs), 1):
        expect_question(page, question_number)
        assert read_outcomes(page, "cost") == costs
        page.keyboard.press("1")


def test_answer_is_resent_after_network_failure_and_reload(service_processes, session, open_url):
    page = open_url(build_owner_url(service_processes, session))
    expect_question(page, 1)
    block_rpc(page, "SubmitAnswer")
    page.keyboard.press("2")
    expect(page.locator("#connection-status")).to_contain_text("keeps your answer")
    page.reload()
    expect(page.locator("#connection-status")).to_contain_text("keeps your answer")
    assert session.answers() == []

    unblock_rpc(page)
    expect_question(page, 2)
    assert [answer.best for answer in session.answers()] == [1]
    expect(page.locator("#connection-status")).to_be_empty()


def test_stored_answer_is_resent_only_with_authorized_token(
    service_processes, client, session, open_url
):
    own_token, other_token = (
        client.create_token("decision_maker", [session.id], name) for name in "ab"
    )
    page = open_url("about:blank")
    page.route("**/SubmitAnswer", lambda route: route.abort())
    page.goto(own_token.link)
    expect_question(page, 1)
    page.keyboard.press("2")
    expect(page.locator("#connection-status")).to_contain_text("keeps your answer")
    assert own_token.secret not in page.evaluate("JSON.stringify(localStorage)")
    page.close()

    for token, question_number in ((other_token, 1), (own_token, 2)):
        page = page.context.new_page()
        page.goto(token.link)
        expect_question(page, question_number)
    assert [answer.best for answer in session.as_person("a").answers()] == [1]
    assert page.evaluate("localStorage.length") == 0


def test_undo_is_idempotent_when_response_is_lost(service_processes, session, open_url):
    dropped_responses = []

    def drop_response(route):
        dropped_responses.append(route.fetch())
        route.abort()

    page = open_url("about:blank")
    page.route("**/UndoAnswer", drop_response, times=1)
    page.goto(build_owner_url(service_processes, session))
    answer_by_keyboard(page, "cost", min, [1, 2])
    page.keyboard.press("u")
    expect_question(page, 2)
    assert [response.status for response in dropped_responses] == [200]
    assert len(session.answers()) == 1


def test_ranking_with_baseline_on_mobile_viewport(service_processes, client, open_url):
    table = make_design_table(40)
    spec = TABLE_SPEC | {"preferences": {"options": 4}, "baseline": {"name": "cabin 3"}}
    session = client.create_session(spec, table)
    page = open_url(build_owner_url(service_processes, session), **MOBILE_CONTEXT)
    expect_question(page, 1)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    expected_difference = session.next_query().options[1].outcomes["cost"] - table["cost [EUR]"][3]
    cell = page.locator("tr.outcome-row", has_text="cost").get_by_role("cell").nth(1)
    difference_text = cell.get_by_text("from the baseline").inner_text().split()[0]
    assert float(difference_text.replace("−", "-").replace(",", "")) == pytest.approx(
        expected_difference, rel=0.01
    )

    page.get_by_label("Rank them all").check()
    for name in ("Best option 3", "Second option 1", "Third option 4"):
        page.get_by_role("button", name=name).tap()
    expect_question(page, 2)

    for name in ("Best option 1", "Undo"):
        page.get_by_role("button", name=name).tap()
    expect(page.get_by_role("button", name="Best option")).to_have_count(4)
    assert [answer.ranking for answer in session.answers()] == [[2, 0, 3, 1]]


def test_concurrent_people_joint_menu_and_link_revocation(client, session, open_url):
    session_owner_url = client.create_token("owner", [session.id]).link
    owner_page, pages = open_url(f"{session_owner_url}&view=people"), {}
    for person in ("finance & risk", "facilities"):
        owner_page.get_by_label("Their name").fill(person)
        owner_page.get_by_role("button", name="Make a link").click()
        pages[person] = open_url(owner_page.get_by_label(f"The link for {person}").input_value())
    finance_page, facilities_page = pages.values()
    for question_number in range(1, 5):
        answer_by_keyboard(finance_page, "cost", min, [question_number])
        answer_by_keyboard(facilities_page, "comfort", max, [question_number])
    assert dict(session.refresh().message.people) == dict.fromkeys(pages, 4)

    for page in pages.values():
        open_view(page, "Menu")
        expect(page.get_by_text("Chance of being the best")).to_be_visible()
    assert read_outcomes(finance_page, "cost")[0] < read_outcomes(facilities_page, "cost")[0]
    facilities_page.get_by_label("Best for").select_option("worst_off")
    expect(facilities_page.get_by_text("Suits facilities")).to_be_visible()
    expect(facilities_page.get_by_text("finance & risk")).to_have_count(0)
    open_view(facilities_page, "Why")
    expect(facilities_page.get_by_text("What the others value is private")).to_be_visible()
    open_view(facilities_page, "Menu")
    owner_page.get_by_label("Let invitees see").check()
    expect(facilities_page.get_by_text("Suits finance & risk")).to_be_visible()
    expect(facilities_page.locator(".disagreement").first).to_contain_text("facilities")
    open_view(facilities_page, "People")
    expect(facilities_page.get_by_text("4 answers")).to_have_count(2)
    expect(facilities_page.get_by_text("Invite someone")).to_have_count(0)

    open_view(owner_page, "Menu")
    owner_page.get_by_role("link", name="See the menu for everyone").click()
    expect(owner_page.get_by_text("Suits facilities")).to_be_visible()
    assert {row["person"] for row in parse_csv(download_text(owner_page, "Answers as"))} == {*pages}
    open_view(owner_page, "Why")
    expect(owner_page.locator(".sentence-list")).to_contain_text("the group")
    open_view(owner_page, "People")
    owner_page.get_by_role("button", name="Revoke the link of facilities").click()
    expect(owner_page.get_by_role("button", name="Revoke")).to_have_count(1)
    expect(facilities_page.get_by_role("alert")).to_contain_text("revoked")
    open_view(finance_page, "Questions")
    expect_question(finance_page, 5)


def test_file_dropped_outside_drop_zone_is_uploaded(service_processes, open_url):
    page = open_url(build_owner_url(service_processes))
    expect(page.get_by_text("Drop a table here")).to_be_visible()
    data_transfer = page.evaluate_handle(
        """text => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], "cabins.csv"));
            return dataTransfer;
        }""",
        make_design_table(9).to_csv(index=False),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": data_transfer})
    expect(page.get_by_text("9 rows.")).to_be_visible()
