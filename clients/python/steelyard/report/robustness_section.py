"""The report's section on the robustness analysis."""

from collections.abc import Iterator

from steelyard.analysis_summary import format_footnotes, format_ranking, format_title
from steelyard.errors import Error
from steelyard.markup import Content, create_tag, create_tags
from steelyard.report.data import ReportData
from steelyard.report.tables import create_page_tables

MAX_LISTED_DESIGNS = 10


def render_robustness_section(data: ReportData) -> Iterator[Content]:
    """Yield the best designs under uncertainty. An API error becomes a note in the report."""
    session = data.session
    if not session.message.spec.uncertainties:
        return
    yield create_tag("h2", "What stays good")
    if session.kind.analysis_spends_budget:
        reason = "An analysis would spend the simulator's budget. `steelyard robust` runs one."
        yield create_tag("p.note", reason)
        return
    order_by = "expected_utility" if data.menu.answer_count and not data.joint else "coverage"
    try:
        analysis = session.robust_analysis(order_by=order_by, timeout=data.timeout)
    except Error as error:
        yield create_tag("p.note", f"There is no analysis. {error}")
        return
    designs = analysis.designs[:MAX_LISTED_DESIGNS]
    yield create_tag("h3", format_title(analysis, order_by, len(designs)))
    yield create_page_tables(*format_ranking(session, designs, order_by), is_compact=True)
    yield create_tag("p.lead", " ".join(format_footnotes(analysis, order_by, len(designs))))
    yield create_tags("p.note", analysis.notes)
