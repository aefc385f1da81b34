"""The menu, the archive, the runs and the answers as CSV."""

import io
from collections.abc import Sequence

from steelyard.csv_writer import write_csv
from steelyard.labels import format_verdict
from steelyard.names import get_reserved_header
from steelyard.report.data import ReportData
from steelyard.run_files import RAW_OUTPUT_SUFFIX, RunColumn
from steelyard.types import Design, RunMetadata

Row = dict[str, object]
# The values of our own columns, and those of the user's.
ExportRow = tuple[Row, Row]

# Without it, Excel does not read the file as UTF-8.
BYTE_ORDER_MARK = "\ufeff"


def render_menu_csv(data: ReportData) -> str:
    """Return a row for each design on the menu."""
    rows = []
    for rank, (design, merit) in enumerate(zip(data.menu, data.menu.merits, strict=True), 1):
        metadata: Row = {"place": rank, "chance of being best": merit.chance_best}
        metadata |= {f"suits {person or 'unnamed'}": x for person, x in merit.satisfaction.items()}
        gaps: Row = {f"{name} given up": merit.gives_up.get(name, 0.0) for name in design.outcomes}
        rows.append(_build_design_row(metadata | gaps, design))
    return _render_csv(rows)


def render_designs_csv(data: ReportData) -> str:
    """Return a row for each design of the archive."""
    rows: list[ExportRow] = []
    for page in data.iterate_design_pages():
        table = page.designs
        columns = data.session.decoder.decode_columns(table)
        # An output keeps its name, so that the file can be imported again.
        shadowed_names = [name for name in columns if name + RAW_OUTPUT_SUFFIX in columns]
        for index, cells in enumerate(zip(*columns.values(), strict=True)):
            values: Row = dict(zip(columns, cells, strict=True))
            metadata: Row = {"row": table.rows[index]} if table.rows else {}
            metadata[RunColumn.NONDOMINATED] = len(rows) < page.nondominated_count
            metadata[RunColumn.FEASIBLE] = len(rows) < page.feasible_count
            if page.predicted_objectives:
                metadata[RunColumn.PREDICTED] = True
                metadata["predicted objectives"] = ", ".join(page.predicted_objectives)
            for name in shadowed_names:
                metadata[name], values[name] = values[name], values.pop(name + RAW_OUTPUT_SUFFIX)
            rows.append((metadata, values))
    return _render_csv(rows)


def render_runs_csv(data: ReportData) -> str:
    """Return a row for each run of a slow simulator, in the form that `import_runs` reads."""
    rows: list[ExportRow] = []
    for run in data.session.evaluations():
        metadata: Row = {
            RunColumn.EVALUATION: run.id,
            RunColumn.SESSION: data.session.id,
            RunColumn.STATE: run.state,
            RunColumn.FAILURE: run.failure,
            RunColumn.EXCLUDED: run.excluded,
            RunColumn.EXCLUSION_REASON: run.exclusion_reason,
            RunColumn.NOTES: "\n".join(run.notes),
        }
        values = run.inputs | {name: x for name, x in run.outputs.items() if name not in run.inputs}
        rows.append((metadata | _build_metadata_row(run.metadata), values))
    return _render_csv(rows)


def render_answers_csv(data: ReportData) -> str:
    """Return a row for each option of each answered query."""
    rows = []
    for person, answers in data.answers_by_person.items():
        for number, answer in enumerate(answers, 1):
            timestamp = answer.time.isoformat(timespec="seconds")
            for index, option in enumerate(answer.query.options):
                metadata: Row = {"person": person, "answer": number, "time": timestamp}
                metadata |= {"option": index + 1, "verdict": format_verdict(answer, index)}
                rows.append(_build_design_row(metadata, option))
    return _render_csv(rows)


def _build_design_row(metadata: Row, design: Design) -> ExportRow:
    metadata = metadata | ({} if design.row is None else {"row": design.row})
    if design.run_count or design.predicted:
        metadata[RunColumn.PREDICTED] = design.predicted
    for name, (low, high) in design.ranges.items():
        metadata |= {f"{name} lowest": low, f"{name} highest": high}
    # A detail never replaces an objective of the same name.
    return metadata, design.inputs | design.outcomes | design.details | design.outcomes


def _build_metadata_row(metadata: RunMetadata | None) -> Row:
    if metadata is None:
        return {}
    return {
        RunColumn.START_TIME: metadata.start_time.isoformat() if metadata.start_time else "",
        RunColumn.SECONDS: metadata.duration_seconds,
        RunColumn.HOST: metadata.host,
        RunColumn.OUTPUT_DIRECTORY: metadata.output_directory,
        RunColumn.ATTEMPT: metadata.attempt or "",
        RunColumn.MODEL_TAG: metadata.model_tag,
    }


def _render_csv(rows: Sequence[ExportRow]) -> str:
    """Write our columns, renamed where the user has the same name in any row, then the user's."""
    own_names = dict.fromkeys(name for metadata, _ in rows for name in metadata)
    user_names = dict.fromkeys(name for _, values in rows for name in values)
    headers = {name: get_reserved_header(name, user_names) for name in own_names}
    buffer = io.StringIO()
    write_csv(
        buffer,
        [
            {header: metadata.get(name, "") for name, header in headers.items()} | values
            for metadata, values in rows
        ],
    )
    return BYTE_ORDER_MARK + buffer.getvalue()
