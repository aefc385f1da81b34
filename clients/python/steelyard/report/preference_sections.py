"""The report's sections on what matters to a group and to each person, and on their answers."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from steelyard.errors import PermissionDeniedError
from steelyard.labels import (
    TIME_FORMAT,
    format_column,
    format_design_names,
    format_label,
    format_verdict,
)
from steelyard.markup import Content, create_tag, create_tags
from steelyard.report.data import ReportData
from steelyard.report.figures import plot_value_curve
from steelyard.report.tables import create_page_tables
from steelyard.session import Session
from steelyard.types import Answer, Explanation


def render_preference_sections(data: ReportData) -> Iterator[Content]:
    """Yield the explanation of a joint menu, and then each person's, with their answers."""
    if data.joint and data.menu.answer_count:
        with suppress(PermissionDeniedError):
            explanation = data.session.explain(timeout=data.timeout, joint=data.joint)
            yield _render_explanation(data.session, "What matters to the group", explanation)
    for person, answers in data.answers_by_person.items():
        explanation = data.session.as_person(person).explain(timeout=data.timeout)
        subject = person or ("the unnamed person" if len(data.answers_by_person) > 1 else "")
        heading = f"What matters to {subject}" if subject else "What matters"
        yield _render_explanation(data.session, heading, explanation)
        yield _render_answers(data.session, answers, explanation.conflicting_query_ids)


def _render_explanation(
    session: Session, heading: str, explanation: Explanation
) -> Iterator[Content]:
    yield create_tag("h2", heading)
    yield create_tag("ul", create_tags("li", explanation.sentences))
    if curves := {name: curve for name, curve in explanation.curves.items() if curve}:
        y_max = max(value.high for curve in curves.values() for _, value in curve)
        figures = [plot_value_curve(format_label(session, x), curves[x], y_max) for x in curves]
        yield create_tag("div.figures narrow", figures)
        yield create_tag("p.lead", "Ranges and bands are 90% intervals.")


def _render_answers(
    session: Session, answers: Sequence[Answer], conflicting_query_ids: Sequence[str]
) -> Iterator[Content]:
    yield create_tag("h3", "The answers")
    names = session.decoder.objective_names
    design_names = iter(
        format_design_names([x for answer in answers for x in answer.query.options])
    )
    rows: list[list[Content]] = []
    for number, answer in enumerate(answers, 1):
        is_conflicting = answer.query.id in conflicting_query_ids
        rows += _build_answer_rows(names, answer, design_names, number, is_conflicting)
    headers = ["Answer", "Option", "Verdict", *(format_label(session, name) for name in names)]
    yield create_tag("div.answers", create_page_tables(headers, rows, 2, is_compact=True))


def _build_answer_rows(
    objective_names: Sequence[str],
    answer: Answer,
    design_names: Iterator[str],
    number: int,
    is_conflicting: bool,
) -> Iterator[list[Content]]:
    """Yield a row per option. The first row's header has the time, the second's the conflict."""
    options = answer.query.options
    columns = [
        format_column(name, [option.outcomes.get(name, "") for option in options])
        for name in objective_names
    ]
    headers: dict[int, Content] = {
        0: [create_tag("strong", str(number)), f" {answer.time:{TIME_FORMAT}}"],
        1: "conflicts with the rest" if is_conflicting else None,
    }
    for index, name in enumerate(islice(design_names, len(options))):
        title = f"{index + 1} ({name})" if name else str(index + 1)
        cells = [column[index] for column in columns]
        yield [headers.get(index), title, format_verdict(answer, index), *cells]
