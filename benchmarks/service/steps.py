"""Steps that apply to every session kind, through the SDK, the CLI and the page."""

import json
import time
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np
import pandas as pd

from benchmarks.service.harness import Harness
from benchmarks.service.problems import Spec
from steelyard import Session
from tests.web.page_actions import build_owner_url

# A regex that matches once the view is fully rendered.
PATTERN_BY_VIEW = {
    "Menu": "Design 1",
    "Why": "%",
    "Explore": r"designs? pass\.",
    "Answers": "Answer 1",
    "People": "link",
    "Robustness": r"The best of \d",
    "Simulation": "Started",
}


def answer_query(harness: Harness, session: Session) -> None:
    """Answer the open query and wait for the next one, without measuring."""
    _prepare_answer(harness, session)()


def measure_next_query(
    harness: Harness, step: str, session: Session, repeat_count: int, think_seconds: float = 0
) -> None:
    """Measure from submitting an answer to receiving the next query."""
    prepared_answers = []

    def choose_answer() -> None:
        prepared_answers.append(_prepare_answer(harness, session))
        time.sleep(think_seconds)

    harness.measure_sdk(
        step, lambda: prepared_answers.pop()(), repeat_count=repeat_count, setup=choose_answer
    )


def _prepare_answer(harness: Harness, session: Session) -> Callable[[], object]:
    """Return a function that submits an answer and fetches the next query.

    The answer follows a weighted sum with noisy weights, so that hundreds of queries stay useful.
    """
    query = session.next_query()
    if query is None:
        raise SystemExit(f"{session.finished} Try another --seed.")
    first, second = (np.array(list(option.outcomes.values())) for option in query.options)
    signs = [1 if item.goal == "maximize" else -1 for item in session.message.spec.objectives]
    weights = signs * np.linspace(1, 2, len(signs)) * harness.rng.lognormal(0, 0.7, len(signs))
    advantage = weights @ ((second - first) / (abs(first) + abs(second) + 1e-9))
    return lambda: (session.submit_answer(query, int(advantage > 0)), session.next_query())


def measure_upload(harness: Harness, spec: Spec, table: pd.DataFrame) -> Session:
    """Create a session by SDK and one by CLI, with different seeds, and return the first."""
    table_path = harness.prepare_path("table.csv", table)
    create_session = partial(harness.client.create_session, spec | {"seed": 1}, table_path)
    session = harness.measure_sdk("upload", create_session)
    harness.measure_sdk("first question", session.next_query)
    spec_path = harness.prepare_path("spec.json")
    spec_path.write_text(json.dumps(spec | {"seed": 2}))
    harness.measure_cli("create", spec_path, "--table", table_path)
    # Wait for that session's first job, which would otherwise slow down the next steps.
    harness.client.list_sessions()[-1].next_query()
    return session


def measure_page_upload(harness: Harness, spec: Spec) -> None:
    """Upload, through the page, the file that `measure_upload` wrote."""
    table_path = harness.service.directory / "table.csv"
    with harness.open_page() as page:
        page.goto(build_owner_url(harness.service))
        select_file = partial(page.locator("input[type=file]").set_input_files, table_path)
        harness.measure_page("upload", select_file, "say which way is better")
        for objective in spec["objectives"]:
            radio_group = page.get_by_role("radiogroup", name=objective["name"], exact=True)
            radio_group.get_by_text("Higher").dispatch_event("click")
        click_start = partial(page.get_by_role("button", name="Start").dispatch_event, "click")
        harness.measure_page("first question", click_start, "Question 1 ")


def measure_elicitation(harness: Harness, session: Session, *extra_views: str) -> None:
    """Measure queries, the menu, the explanation, the report and the page's views."""
    measure_next_query(harness, "next question, answering at once", session, 7)
    setup = partial(answer_query, harness, session)
    harness.measure_sdk("menu of 16", partial(session.get_menu, 16), repeat_count=3, setup=setup)
    harness.measure_sdk("explanation", session.explain)
    harness.measure_cli(
        "ask, one answer and the menu", session.id, "--questions", 1, stdin_text="1\n"
    )
    harness.measure_cli("report", session.id, "-o", harness.prepare_path("report.html"))
    with harness.open_page() as page:
        patterns = (f"Question {number} " for number in count(len(session.answers()) + 1))
        url = build_owner_url(harness.service, session, "questions")
        harness.measure_page("open a session", partial(page.goto, url), next(patterns))
        press_key = partial(page.keyboard.press, "1")
        harness.measure_page("next question", press_key, patterns, repeat_count=3)
        for view in ("Menu", "Why", "Explore", *extra_views):
            link = page.get_by_role("navigation").get_by_role("link", name=view).element_handle()
            harness.measure_page(view, partial(link.dispatch_event, "click"), PATTERN_BY_VIEW[view])


def measure_analysis(harness: Harness, session: Session, **options: int) -> None:
    """Measure an analysis by SDK, and then the same, now cached, by CLI."""
    harness.measure_sdk("analysis", partial(session.robust_analysis, **options))
    flags = [f"--{name.replace('_count', 's')}={value}" for name, value in options.items()]
    harness.measure_cli("robust, already analysed", session.id, *flags)


def measure_export_and_import(harness: Harness, session: Session) -> None:
    """Export, delete and import the session, and finally delete it again."""
    path = harness.prepare_path("session.steelyard")
    harness.measure_cli("export", session.id, "-o", path)
    harness.measure_sdk("delete", session.delete)
    harness.measure_cli("import", path)
    measure_next_query(harness, "next question, after importing", session, 1)
    session.delete()
