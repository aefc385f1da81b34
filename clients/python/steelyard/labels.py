"""Labels and captions that the terminal, the report and the plots share."""

import re
from collections.abc import Iterator, Sequence

from steelyard.formatting import format_count, format_values, rows_to_columns, sanitize_text
from steelyard.names import find_name_column, split_header
from steelyard.session import Session
from steelyard.types import Answer, Design, Progress, SessionChange

SATISFACTION_LEGEND = "A middling design suits a person 0%, and their best 100%."
TIME_FORMAT = "%Y-%m-%d %H:%M UTC"
MAX_LISTED_RUN_IDS = 12
_JOINT_MENU_OWNERS = {"mean": "everyone on average", "worst_off": "whoever is worst off"}
_YEAR_LABEL_PATTERN = re.compile(r"(?:\w+ )?year", re.IGNORECASE)


def format_label(session: Session, name: str) -> str:
    """Return the display label of a variable, objective or column: "cost (EUR)"."""
    label, header_unit = split_header(name)
    unit = session.decoder.unit_by_name.get(name, header_unit)
    return sanitize_text(f"{label} ({unit})" if unit else label)


def format_column(name: str, values: Sequence[object]) -> list[str]:
    """Return the values with one precision and one digit grouping. Years are not grouped."""
    texts = format_values([float(x) if type(x) is int else x for x in values])
    if _YEAR_LABEL_PATTERN.fullmatch(split_header(name)[0]):
        pairs = zip(values, texts, strict=True)
        return [text if isinstance(x, str) else text.replace(",", "") for x, text in pairs]
    return texts


def format_percent(fraction: float) -> str:
    """Return a whole percentage. A fraction strictly between 0 and 1 is never 0% or 100%."""
    if 0 < fraction <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= fraction < 1 - 1e-9 else f"{fraction:z.0%}"


def format_design_names(designs: Sequence[Design]) -> list[str]:
    """Return each design's value in the name column, or else its row number, or else ""."""
    records = [design.inputs | design.details for design in designs]
    record_by_row = {x.row: record for x, record in zip(designs, records, strict=True) if x.row}
    # Only table rows have names: a text input of any other design is a choice.
    column = find_name_column(rows_to_columns(list(record_by_row.values())))
    names = [str(record.get(column, "")) if column else "" for record in records]
    return [
        sanitize_text(name) or (f"row {design.row}" if design.row else "")
        for name, design in zip(names, designs, strict=True)
    ]


def format_verdict(answer: Answer, option_index: int) -> str:
    """Return what `answer` says about one option. An option that lost gets an empty string."""
    if answer.ranking:
        return f"place {answer.ranking.index(option_index) + 1}"
    if answer.best is None:
        return "about the same" if answer.same else "skipped"
    return "preferred" if option_index == answer.best else ""


def format_menu_title(person: str, joint: str, default: str) -> str:
    """Return the title of a joint menu or a named person's menu, and otherwise `default`."""
    owner = _JOINT_MENU_OWNERS.get(joint, person)
    return f"The menu for {owner}" if owner else default


def format_design_counts(total_count: int, feasible_count: int, nondominated_count: int) -> str:
    """Return a sentence with the counts of an archive."""
    return (
        f"{format_count(total_count, 'design')}, of which {feasible_count:,} are within the limits "
        f"and {nondominated_count:,} are beaten by no other."
    )


def format_progress(progress: Progress) -> str:
    """Return a sentence such as "3 of 4 evaluations finished, 1 failed, 1 open."."""
    budget = "" if progress.budget is None else f" of {progress.budget:,}"
    parts = [f"{progress.finished:,}{budget} evaluations finished", f"{progress.failed:,} failed"]
    counts = {"open": progress.open, "imported": progress.imported, "excluded": progress.excluded}
    parts += [f"{count:,} {label}" for label, count in counts.items() if count]
    return ", ".join(parts) + "."


def format_run_states(progress: Progress) -> Iterator[str]:
    """Yield a sentence for each state of the open runs, and one on the last simulator contact."""
    run_ids_by_state = {
        "Queued": progress.queued_run_ids,
        "Running": progress.running_run_ids,
        "Abandoned, and to be run again": progress.abandoned_run_ids,
    }
    for state, run_ids in run_ids_by_state.items():
        if run_ids:
            yield f"{state}: {format_run_ids(run_ids)}."
    if progress.last_contact_time:
        yield f"A simulator was last heard from at {progress.last_contact_time:{TIME_FORMAT}}."


def format_run_ids(run_ids: Sequence[str]) -> str:
    """Return the first ids, comma-separated, with the count of the others."""
    text = ", ".join(run_ids[:MAX_LISTED_RUN_IDS])
    omitted_count = len(run_ids) - MAX_LISTED_RUN_IDS
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def format_session_change(change: SessionChange) -> Iterator[str]:
    """Yield a sentence such as "Kept 5 answers and 20 runs.", and the change's notes."""
    counts_by_verb = {
        "Kept": (change.kept_answer_count, change.kept_run_count),
        "Left out": (change.dropped_answer_count, change.dropped_run_count),
    }
    for verb, counts in counts_by_verb.items():
        parts = [format_count(*x) for x in zip(counts, ("answer", "run"), strict=True) if x[0]]
        if parts:
            yield f"{verb} {' and '.join(parts)}."
    yield from change.notes
