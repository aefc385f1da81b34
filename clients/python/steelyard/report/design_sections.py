"""The report's sections on the menu, and on the archive from which it was selected."""

import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from steelyard.formatting import (
    MIN_SIGNIFICANT_DIGITS,
    format_number,
    format_values,
    rows_to_columns,
)
from steelyard.labels import (
    SATISFACTION_LEGEND,
    format_column,
    format_design_counts,
    format_design_names,
    format_label,
    format_percent,
)
from steelyard.markup import Content, create_tag, create_tags
from steelyard.report.data import ReportData
from steelyard.report.figures import plot_designs
from steelyard.report.tables import create_page_tables
from steelyard.session import Session
from steelyard.tabular import align_records
from steelyard.types import Design, Menu, Merit

MAX_POINTS_PER_SERIES = 600
GAP_DIGITS = 3


def render_menu_section(session: Session, menu: Menu) -> Iterator[Content]:
    """Yield the menu's advice, its tables of outcomes and inputs, and its disagreements."""
    yield create_tag("h2", "The menu")
    if menu.advice:
        yield create_tag("p.advice", menu.advice.text)
    yield create_tags("p.note", menu.notes)
    if menu:
        titles = [
            [f"Design {rank}", create_tag("small", name) if name else None]
            for rank, name in enumerate(format_design_names(menu), 1)
        ]
        headers = [
            [title, _render_header_notes(design)]
            for title, design in zip(titles, menu, strict=True)
        ]
        rows = [*_build_merit_rows(menu), *_build_outcome_rows(session, menu)]
        yield create_page_tables(["", *headers], rows)
        if menu.merits[0].satisfaction:
            yield create_tag("p.lead", SATISFACTION_LEGEND)
        if menu.ranking_reason:
            yield create_tag("p", menu.ranking_reason)
        yield create_tag("h3", "What the designs are")
        yield create_page_tables(["", *titles], _build_input_rows(session, menu))
    if menu.disagreements:
        yield create_tag("h3", "Where people disagree")
        yield create_tag("ul", create_tags("li", menu.disagreements))


def render_archive_section(data: ReportData) -> Iterator[Element]:
    """Yield the archive's counts, and a plot of its first page, which is a fair sample."""
    if not data.menu:
        return
    session, page = data.session, next(data.iterate_design_pages())
    yield create_tag("h2", "What it was chosen from")
    counts = page.total_count, page.feasible_count, page.nondominated_count
    yield create_tag("p", format_design_counts(*counts))
    if len(session.message.spec.objectives) < 2:
        return
    x_name, y_name = (objective.name for objective in session.message.spec.objectives[:2])
    columns = {column.name: column.numbers for column in page.designs.columns}
    points = list(zip(columns[x_name], columns[y_name], strict=True))[: page.feasible_count]
    nondominated, dominated = (
        [point for point in series[:MAX_POINTS_PER_SERIES] if math.isfinite(sum(point))]
        for series in (points[: page.nondominated_count], points[page.nondominated_count :])
    )
    x_label, y_label = format_label(session, x_name), format_label(session, y_name)
    caption = (
        f"{y_label} against {x_label}. Numbers are the menu; larger dots are beaten by no other."
    )
    if len(nondominated) + len(dominated) < page.feasible_count:
        caption += " The dots are a sample."
    if {x_name, y_name} & set(page.predicted_objectives):
        caption += " The values are predicted."
    menu_points = [(design.outcomes[x_name], design.outcomes[y_name]) for design in data.menu]
    yield plot_designs(caption, (x_label, y_label), nondominated, dominated, menu_points)


def _render_header_notes(design: Design) -> Iterator[Content]:
    if design.predicted:
        yield create_tag("small", "predicted")
    # Only data URIs are shown, because the report makes no network requests.
    if images := list(filter(_is_embedded_image, (design.inputs | design.details).values())):
        yield create_tag("img", src=images[0], alt="Picture of the design")


def _build_merit_rows(menu: Menu) -> Iterator[list[Content]]:
    yield [
        "Chance of being the best",
        *(format_percent(merit.chance_best) for merit in menu.merits),
    ]
    for person in menu.merits[0].satisfaction:
        percentages = (format_percent(merit.satisfaction[person]) for merit in menu.merits)
        yield [f"Suits {person or 'the unnamed person'}", *percentages]


def _build_outcome_rows(session: Session, menu: Menu) -> Iterator[list[Content]]:
    for name in menu[0].outcomes:
        header: list[Content] = [format_label(session, name)]
        compared = [*menu, menu.baseline] if menu.baseline else menu
        values = [design.outcomes[name] for design in compared]
        texts = format_values(values)
        if menu.baseline:
            header.append(create_tag("small", f"baseline {texts[-1]}"))
        cells: list[list[Content]] = [
            [
                create_tag(
                    "strong", "≈\u00a0" if name in design.predicted_objectives else "", text
                ),
                create_tags("small", _format_notes(name, design, merit, values)),
            ]
            for text, design, merit in zip(texts, menu, menu.merits, strict=False)
        ]
        yield [header, *cells]


def _format_notes(
    objective_name: str, design: Design, merit: Merit, row_values: Sequence[float]
) -> Iterator[Content]:
    """Yield the gap to the menu's best value, and the intervals at the precision of the row."""
    if gap := merit.gives_up.get(objective_name):
        decimal_count = max(0, GAP_DIGITS - 1 - math.floor(math.log10(abs(gap))))
        yield f"gives up {format_number(round(gap, decimal_count))}"
    for prefix, intervals in (("ranges from", design.ranges), ("90% within", design.intervals)):
        if objective_name in intervals:
            bounds = intervals[objective_name]
            low, high, *_ = format_values([*bounds, *row_values], MIN_SIGNIFICANT_DIGITS)
            if low != high:
                yield [f"{prefix} ", create_tag("span.range", f"{low} to {high}")]


def _build_input_rows(session: Session, menu: Menu) -> Iterator[list[Content]]:
    columns = rows_to_columns(align_records([x.inputs | x.details for x in menu], ""))
    for name, values in columns.items():
        if set(values) != {""} and not any(map(_is_embedded_image, values)):
            yield [format_label(session, name), *format_column(name, values)]
    if menu[0].row is not None:
        yield ["row in the file", *(str(design.row) for design in menu)]


def _is_embedded_image(value: object) -> bool:
    return isinstance(value, str) and value.startswith("data:image/")
