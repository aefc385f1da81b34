"""The report: one self-contained HTML file, without scripts or network requests."""

from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.resources import files

import yaml

from steelyard.formatting import format_count
from steelyard.labels import TIME_FORMAT, format_menu_title
from steelyard.markup import Content, create_tag, create_tags, serialize_html
from steelyard.report import study_sections
from steelyard.report.data import ReportData
from steelyard.report.design_sections import render_archive_section, render_menu_section
from steelyard.report.preference_sections import render_preference_sections
from steelyard.report.robustness_section import render_robustness_section
from steelyard.session import Session
from steelyard.study_summary import load_study

CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def render_report(data: ReportData) -> str:
    """Return the report's HTML."""
    menu, session = data.menu, data.session
    load_study(session)
    title = session.name or f"Session {session.id}"
    head = create_tag(
        "head",
        create_tag("meta", charset="utf-8"),
        create_tag("meta", http_equiv="Content-Security-Policy", content=CONTENT_SECURITY_POLICY),
        create_tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        create_tag("title", title),
        create_tag("style", files(__package__).joinpath("report.css").read_text(encoding="utf-8")),
    )
    body = create_tag(
        "body",
        create_tag("h1", title),
        create_tag("p.lead", _format_provenance(data)),
        render_menu_section(session, menu),
        study_sections.render_accuracy_warnings(session),
        render_archive_section(data),
        render_robustness_section(data),
        render_preference_sections(data),
        study_sections.render_accuracy_section(session),
        study_sections.render_convergence_section(session),
        study_sections.render_sensitivity_section(data),
        study_sections.render_runs_section(session),
        study_sections.render_history_section(session),
        _render_spec_section(session),
    )
    return f"<!doctype html>\n{serialize_html(create_tag('html', head, body, lang='en'))}\n"


def _format_provenance(data: ReportData) -> str:
    message = data.session.message
    title = format_menu_title(data.session.person, data.joint, default="The menu")
    return (
        f"{title} rests on {format_count(data.menu.answer_count, 'answer')}. Recorded by Steelyard "
        f"{message.version} on {datetime.now(UTC):{TIME_FORMAT}}, from session {message.id} with "
        f"seed {message.spec.seed}."
    )


def _render_spec_section(session: Session) -> Iterator[Content]:
    yield create_tag("h2", "The problem as it was stated")
    if rejected_count := session.message.table.set_aside_count:
        summary = create_tag("summary", f"{format_count(rejected_count, 'row')} set aside")
        reasons = (f"Row {row}: {reason}" for row, reason in session.set_aside.items())
        yield create_tag("details", summary, create_tag("ul", create_tags("li", reasons)), open="")
    yield create_tag("pre", yaml.safe_dump(session.spec, sort_keys=False, allow_unicode=True))
