"""Printing sessions, queries and menus in the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from steelyard.formatting import (
    format_count,
    format_interval,
    format_number,
    format_values,
    rows_to_columns,
    sanitize_text,
)
from steelyard.goals import compute_loss
from steelyard.labels import (
    SATISFACTION_LEGEND,
    format_column,
    format_label,
    format_menu_title,
    format_percent,
    format_session_change,
)
from steelyard.session import Session
from steelyard.tabular import align_records
from steelyard.types import Design, Menu, Query, SessionChange
from steelyard.v1.spec_pb2 import Objective

MAX_LISTED_ROWS = 100
MAX_DESIGNS_PER_TABLE = 4
MAX_CELL_LENGTH = 32
REDIRECTED_OUTPUT_WIDTH = 240
URL_PREFIXES = ("http://", "https://", "data:image/")

console = Console(markup=False, emoji=False, highlight=False)
if not (console.is_terminal or console.is_jupyter):
    console.width = REDIRECTED_OUTPUT_WIDTH


def print_message(text: str, style: str = "") -> None:
    """Print `text` without control characters, in a Rich `style`."""
    sanitized = Text(sanitize_text(text, keep_newlines=True), style)
    console.print(sanitized, soft_wrap=not console.is_terminal)


def create_table(title: str, *headers: str, left_aligned_count: int = 1) -> Table:
    """Return an empty table. Columns after the first `left_aligned_count` are right-aligned."""
    styled_title = Text(sanitize_text(title), "bold")
    table = Table(box=box.SIMPLE_HEAD, title=styled_title, title_justify="left")
    for index, header in enumerate(headers):
        table.add_column(
            sanitize_text(header, keep_newlines=True),
            justify="left" if index < left_aligned_count else "right",
            overflow="fold",
        )
    return table


def print_session(session: Session) -> None:
    """Print a session's id, the row counts of its table, and how many answers it has."""
    summary = session.message.table
    print_message(f"Session {session.id}{f': {session.name}' if session.name else ''}", "bold")
    if session.kind.has_table:
        text = f"The table has {format_count(summary.row_count, 'row')}"
        if summary.excluded_count:
            text += f"; {summary.excluded_count:,} are outside the limits"
        print_message(f"{text}.")
    if summary.set_aside_count:
        print_message(f"Set aside, {format_count(summary.set_aside_count, 'row')}:", "yellow")
        rows_by_reason = defaultdict(list)
        for row, reason in session.set_aside.items():
            rows_by_reason[reason].append(str(row))
        for reason, rows in rows_by_reason.items():
            suffix = " and more (`create --json` lists them)" if len(rows) > MAX_LISTED_ROWS else ""
            print_message(f"  row {', '.join(rows[:MAX_LISTED_ROWS])}{suffix}: {reason}")
    if session.message.answer_count and (answers := session.answers()):
        print_message(f"Resuming after {format_count(len(answers), 'answer')}.")


def print_session_list(sessions: Sequence[Session]) -> None:
    """Print a table with one row per session."""
    if not sessions:
        hint = "Start one with `steelyard decide` or `steelyard create`."
        print_message(f"There are no sessions. {hint}")
        return
    headers = ("Session", "Name", "Created", "Designs from", "Answers")
    table = create_table("", *headers, left_aligned_count=4)
    table.columns[0].no_wrap = True
    for session in sessions:
        message = session.message
        source = "formulas"
        if session.kind.has_table:
            source = format_count(message.table.row_count, "row")
        elif session.kind.has_simulator:
            progress = message.progress
            source = format_count(progress.finished + progress.imported, "evaluation")
        name, created = sanitize_text(session.name), session.created.astimezone()
        table.add_row(
            session.id, name, f"{created:%Y-%m-%d %H:%M}", source, str(message.answer_count)
        )
    console.print(table)


def print_change(change: SessionChange) -> None:
    """Print which answers and runs a change has kept, and why it has left out the others."""
    for sentence in format_session_change(change):
        print_message(sentence)


def print_predictions(session: Session, designs: Sequence[Design]) -> None:
    """Print the designs side by side."""
    for start in range(0, len(designs), MAX_DESIGNS_PER_TABLE):
        page = designs[start : start + MAX_DESIGNS_PER_TABLE]
        headers = [f"Design {start + index + 1}" for index in range(len(page))]
        console.print(_build_comparison(session, "", headers, page, baseline=None))


def print_query(session: Session, query: Query, number: int) -> None:
    """Print the options of a query side by side, with the better one in each objective."""
    headers = [f"Option {index + 1}" for index in range(len(query.options))]
    table = _build_comparison(
        session, f"Question {number}", headers, query.options, query.baseline, show_winners=True
    )
    console.print()
    console.print(table)


def print_menu(session: Session, menu: Menu, joint: str = "") -> None:
    """Print a menu's designs side by side, followed by its advice and notes."""
    console.print()
    title = format_menu_title(session.person, joint, default="Your menu")
    title += f", after {format_count(menu.answer_count, 'answer')}"
    for start in range(0, len(menu), MAX_DESIGNS_PER_TABLE):
        page = slice(start, start + MAX_DESIGNS_PER_TABLE)
        designs, merits = menu[page], menu.merits[page]
        headers = [f"Design {start + index + 1}" for index in range(len(designs))]
        table = _build_comparison(session, "" if start else title, headers, designs, menu.baseline)
        table.add_section()
        table.add_row(
            "chance of being best", *(format_percent(merit.chance_best) for merit in merits)
        )
        for person in merits[0].satisfaction:
            percentages = (format_percent(merit.satisfaction[person]) for merit in merits)
            table.add_row(sanitize_text(f"suits {person or 'the unnamed person'}"), *percentages)
        console.print(table)
    if joint and menu:
        print_message(SATISFACTION_LEGEND, "dim")
    if menu.ranking_reason:
        print_message(menu.ranking_reason)
    for disagreement in menu.disagreements:
        print_message(disagreement)
    # A menu of one design needs no advice, unless more runs could find a better one.
    if menu.advice and (len(menu) > 1 or menu.advice.regret_from_runs is not None):
        lacks_signal = menu.answer_count and not menu.advice.has_signal
        print_message(menu.advice.text, "yellow" if lacks_signal else "")
    for note in menu.notes:
        print_message(note, "yellow")
    people = ", ".join(sorted(filter(None, session.message.people)))
    if people and not menu.answer_count:
        print_message(f"See also --joint mean, or --person with one of: {people}.", "dim")


def _build_comparison(
    session: Session,
    title: str,
    headers: Sequence[str],
    designs: Sequence[Design],
    baseline: Design | None,
    show_winners: bool = False,
) -> Table:
    """Return a table with a column per design, and a row per objective and input."""
    headers = [
        f"{header}\n(predicted)" if design.predicted else header
        for header, design in zip(headers, designs, strict=True)
    ]
    if show_winners:
        headers.append("Better")
    if baseline:
        headers.append("Baseline")
    table = create_table(title, "", *headers)
    for objective in session.message.spec.objectives:
        cells = _build_objective_cells(objective, designs, baseline, show_winners)
        table.add_row(format_label(session, objective.name), *cells)
    table.add_section()
    for name, texts in _format_inputs(designs):
        table.add_row(format_label(session, name), *texts, style="dim")
    if any(design.run_count for design in designs):
        table.add_row("runs", *(str(design.run_count) for design in designs), style="dim")
    if designs[0].row is not None:
        table.add_row("row in the file", *(str(design.row) for design in designs), style="dim")
    table.caption, table.caption_justify = _format_legend(designs), "left"
    return table


def _build_objective_cells(
    objective: Objective, designs: Sequence[Design], baseline: Design | None, show_winner: bool
) -> Iterator[Text | str]:
    name = objective.name
    values = [design.outcomes[name] for design in designs]
    best_index = _find_best_index(objective, values)
    texts = format_values([*values, baseline.outcomes[name]] if baseline else values)
    for index, design in enumerate(designs):
        value_text = Text(texts[index], "bold green" if index == best_index else "")
        yield value_text + Text(_format_annotations(design, name, baseline), "dim")
    if show_winner:
        yield _format_winner(objective, best_index)
    if baseline:
        yield texts[-1]


def _format_legend(designs: Sequence[Design]) -> str:
    legend = ""
    if any(format_interval(bounds) for design in designs for bounds in design.intervals.values()):
        legend += "± is the uncertainty of a predicted mean (90%). "
    if any(format_interval(bounds) for design in designs for bounds in design.ranges.values()):
        legend += "Under each mean is its range over the conditions."
    return legend


def _format_annotations(design: Design, name: str, baseline: Design | None) -> str:
    """Return an outcome's credible interval, its change from the baseline, and its range."""
    text = ""
    if name in design.intervals and format_interval(design.intervals[name]):
        low, high = design.intervals[name]
        half_width = (high - low) / 2
        text += f" ± {half_width:.2g}" if half_width < 10 else f" ± {half_width:,.0f}"
    if baseline and (change := design.outcomes[name] - baseline.outcomes[name]):
        text += f" ({'+' if change > 0 else ''}{format_number(change)})"
    if name in design.ranges and (outcome_range := format_interval(design.ranges[name])):
        text += f"\n{outcome_range}"
    return text


def _format_inputs(designs: Sequence[Design]) -> Iterator[tuple[str, list[str]]]:
    """Yield inputs and details by name. URLs are too long for a table; `--json` has them."""
    columns = rows_to_columns(align_records([x.inputs | x.details for x in designs], ""))
    for name, values in columns.items():
        texts = format_column(name, values)
        if any(texts) and not any(text.startswith(URL_PREFIXES) for text in texts):
            yield name, [_truncate_cell(text) for text in texts]


def _truncate_cell(text: str) -> str:
    return text if len(text) <= MAX_CELL_LENGTH else text[: MAX_CELL_LENGTH - 1] + "…"


def _find_best_index(objective: Objective, values: Sequence[float]) -> int | None:
    """Return the index of the best value, if it leads by more than the objective's resolution."""
    losses = [compute_loss(objective, value) for value in values]
    sorted_losses = sorted(losses)
    if len(losses) > 1 and sorted_losses[1] - sorted_losses[0] > objective.resolution:
        return losses.index(sorted_losses[0])
    return None


def _format_winner(objective: Objective, best_index: int | None) -> str:
    if best_index is None:
        return "" if objective.goal == "none" else "same"
    comparatives = {"minimize": "lower", "maximize": "higher"}
    return f"{best_index + 1} is {comparatives.get(objective.goal, f'nearer {objective.target:g}')}"
