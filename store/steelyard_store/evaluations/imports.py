"""Importing runs from a table: the results of exported runs, and runs made elsewhere."""

from collections import defaultdict
from dataclasses import replace

from google.protobuf.struct_pb2 import Value

from steelyard.errors import FailedPreconditionError, InvalidArgumentError
from steelyard.names import format_name_list
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Progress, Table
from steelyard_store import limits
from steelyard_store.columns import count_rows, stack_rows, validate_values
from steelyard_store.evaluations import import_checks, screening
from steelyard_store.evaluations.results import (
    bound_metadata,
    build_finished_run,
    describe_differences,
    get_post_run_jobs,
)
from steelyard_store.evaluations.run_rows import RunRow, RunTable, Status
from steelyard_store.event_log.journal import Change, Journal, compute_digest
from steelyard_store.event_log.state import FINISHED_RUN_STATES, SessionState
from steelyard_store.jobs.queues import create_evaluation_job
from steelyard_store.sessions.policies import get_policy
from steelyard_store.sessions.uploads import build_upload_reference, load_upload
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.v1.log_pb2 import Event

MAX_IMPORT_NOTES = 50
MAX_ROWS_IN_NOTE = 20


def import_runs(journal: Journal, session_id: str, table_id: str) -> SessionState:
    """Log what an uploaded table adds or corrects. The returned state's progress has notes."""
    table = load_upload(journal, table_id)
    limits.check_session_limit(count_rows(table), limits.MAX_TOTAL_RUNS, "runs in all")
    notes: list[str] = []

    def build_change(state: SessionState) -> Change:
        if not get_policy(state).has_individual_runs:
            raise FailedPreconditionError(
                f"Session {state.id} has no slow simulator, so it cannot import runs."
            )
        importer = _RunImporter(state, table)
        limits.check_session_limit(len(importer.runs), limits.MAX_TOTAL_RUNS, "runs in all")
        runs = screening.screen_runs(state, importer.runs.values())
        flags = [text for run in runs for text in screening.describe_flags(run)]
        notes[:] = importer.format_notes() + flags
        return Change(
            [
                Event(evaluated=run, description=importer.corrections.get(run.id, ""))
                for run in runs
            ],
            blobs=build_upload_reference(table_id),
            enqueued_jobs=get_post_run_jobs(session_id) if runs else [],
            completed_jobs=[
                create_evaluation_job(session_id, run.id)
                for run in runs
                if not run.imported and run.state in FINISHED_RUN_STATES
            ],
        )

    state = journal.commit_change(session_id, build_change)
    progress = Progress(notes=notes[:MAX_IMPORT_NOTES])
    progress.MergeFrom(state.progress)
    if len(notes) > MAX_IMPORT_NOTES:
        progress.notes.append(f"{len(notes) - MAX_IMPORT_NOTES:,} more notes are omitted.")
    return replace(state, progress=progress)


class _RunImporter:
    """Applies the rows of a table to a session's runs, without changing the state.

    Attributes:
        runs: All runs after the import, by id.
        corrections: The history's description of each corrected run, by id.
    """

    def __init__(self, state: SessionState, table: Table) -> None:
        self.runs = dict(state.evaluations)
        self.corrections: dict[str, str] = {}
        self._session_id = state.id
        self._compiled_spec = CompiledSpec.from_spec(state.spec)
        self._table = RunTable(table, self._compiled_spec)
        self._row_numbers_by_note: dict[str, list[int]] = defaultdict(list)
        self._rows_by_run_id: dict[str, RunRow] = {}
        self._run_ids_by_inputs: dict[screening.InputKey, list[str]] = defaultdict(list)
        for run in self.runs.values():
            if run.imported or run.state in FINISHED_RUN_STATES:
                self._run_ids_by_inputs[screening.get_input_key(run.inputs)].append(run.id)
        self._suggested_conditions = import_checks.suggest_conditions(self._table)
        rows = list(self._table.iterate_rows())
        skip_reasons = import_checks.find_skipped_rows(table, self._table, rows)
        earlier_rows = []
        for index, row in enumerate(rows):
            if index in skip_reasons:
                self._add_note(row, f"set aside, because {skip_reasons[index]}")
            elif row.run_id and row.session_id in ("", state.id):
                self._apply_exported_row(row)
            else:
                earlier_rows.append(row)
                self._apply_earlier_row(row)
        import_checks.require_distinct_designs(self._table, earlier_rows)

    def format_notes(self) -> list[str]:
        """Return one sentence for each note, with the rows to which it applies."""
        sentences = []
        for note, row_numbers in self._row_numbers_by_note.items():
            rows = ", ".join(map(str, row_numbers[:MAX_ROWS_IN_NOTE]))
            if len(row_numbers) > MAX_ROWS_IN_NOTE:
                rows += f" and {len(row_numbers) - MAX_ROWS_IN_NOTE:,} more"
            sentences.append(f"{'Rows' if len(row_numbers) > 1 else 'Row'} {rows}: {note}.")
        return sentences

    def _add_note(self, row: RunRow, note: str) -> None:
        self._row_numbers_by_note[note].append(row.number)

    def _get_result(self, run: Evaluation) -> dict[str, Value]:
        """Return those outputs of `run` that the spec reads."""
        names = self._compiled_spec.output_names
        return {name: run.outputs[name] for name in names if name in run.outputs}

    def _apply_exported_row(self, row: RunRow) -> None:
        is_final = row.run.failure or row.status is Status.STOPPED
        if row.status is Status.UNFINISHED or not (is_final or self._get_result(row.run)):
            self._add_note(row, "no result yet")
            return
        run = self.runs.get(row.run_id)
        if run is None:
            raise InvalidArgumentError(
                f"Row {row.number}: session {self._session_id} has no evaluation "
                f'"{row.run_id:.80}". To import the row as an earlier run, empty that cell.'
            )
        if not row.session_id:
            import_checks.require_similar_inputs(self._compiled_spec, self._session_id, run, row)
        first_row = self._rows_by_run_id.setdefault(run.id, row)
        if describe_differences(self._get_result(first_row.run), self._get_result(row.run)):
            raise InvalidArgumentError(
                f"Rows {first_row.number} and {row.number} give different results for {run.id}. "
                "Delete one row, or empty its `evaluation` cell to import it as a replicate."
            )
        self._update_run(run, row)

    def _apply_earlier_row(self, row: RunRow) -> None:
        compiled_spec, result = self._compiled_spec, self._get_result(row.run)
        if row.status is Status.UNFINISHED:
            self._add_note(row, "set aside until the run has finished")
            return
        if not result and not row.run.failure and compiled_spec.output_names:
            self._add_note(row, "set aside, because there is no output and no `failure`")
            return
        if self._table.missing_inputs:
            raise self._table.create_missing_column_error(self._table.missing_inputs[0])
        inputs = compiled_spec.remove_inactive_inputs(row.run.inputs)
        missing_names = screening.find_missing_inputs(compiled_spec, inputs)
        if unexplained := [x for x in missing_names if x not in self._suggested_conditions]:
            self._add_note(row, f"set aside, because there is no {format_name_list(unexplained)}")
            return
        for name in missing_names:
            condition = self._suggested_conditions[name]
            self._add_note(
                row,
                f'stored, but unused without a "{name}". If that variable does not apply there, '
                f"add `active_if: '{condition}'` to it in the spec, and update the session",
            )
        run_ids = self._run_ids_by_inputs[screening.get_input_key(inputs)]
        for run_id in run_ids:
            if self._is_same_run(self.runs[run_id], row):
                self._update_run(self.runs[run_id], row)
                return
        # With a digest as the id, a row that was imported and then corrected is not added again.
        names, cells = compiled_spec.input_names + compiled_spec.output_names, inputs | result
        digest = compute_digest(*(cells.get(name, Value()).SerializeToString() for name in names))
        run_id = f"earlier-{digest[:12]}"
        if run_id not in self.runs:
            if run_ids:
                self._add_note(row, "added as a replicate of a run with the same inputs")
            run_ids.append(run_id)
            run = Evaluation(id=run_id, imported=True, excluded=row.run.excluded)
            run.exclusion_reason = row.run.exclusion_reason[: screening.MAX_NOTE_LENGTH]
            self._update_run(screening.copy_run(run, row.run.notes), row)

    def _is_same_run(self, run: Evaluation, row: RunRow) -> bool:
        """Return whether `row` repeats or completes `run`, which has the same inputs."""
        old_result, new_result = self._get_result(run), self._get_result(row.run)
        if describe_differences(old_result, new_result):
            return False
        expected_state = Evaluation.STATE_FAILED if row.run.failure else Evaluation.STATE_INCOMPLETE
        return bool(old_result.keys() & new_result.keys()) or run.state == expected_state

    def _update_run(self, old_run: Evaluation, row: RunRow) -> None:
        """Store `old_run` with the row's values in place of its own, and in the resulting state."""
        compiled_spec = self._compiled_spec
        inputs = compiled_spec.remove_inactive_inputs({**old_run.inputs, **row.run.inputs})
        validate_values(inputs, inputs, compiled_spec.get_choices_by_name(), f"Row {row.number}")
        input_changes = describe_differences(old_run.inputs, inputs)
        changes = describe_differences(self._get_result(old_run), self._get_result(row.run))
        if row.run.failure and old_run.state == Evaluation.STATE_SUCCEEDED:
            changes.append("its state from succeeded to failed")
        notes = []
        if changes or input_changes:
            notes.append(f"An import changed {', '.join(input_changes + changes)}.")
            self.corrections[old_run.id] = f"{old_run.id}: {notes[0]}"
        if changes:
            self._add_note(row, f"corrected {old_run.id}, changing {', '.join(changes)}")
        if input_changes:
            self._add_note(row, "recorded with the row's inputs, which differ from those exported")
        run = screening.copy_run(old_run, notes)
        if input_changes or inputs.keys() != old_run.inputs.keys():
            run.ClearField("inputs")
            run.MergeFrom(Evaluation(inputs=inputs))
        for name, value in row.run.outputs.items():
            if name not in run.outputs or describe_differences(run.outputs, {name: value}):
                run.outputs[name].CopyFrom(value)
        if row.run.HasField("metadata") and old_run.state not in FINISHED_RUN_STATES:
            run.metadata.MergeFrom(bound_metadata(row.run.metadata))
        self.runs[run.id] = self._settle_run(run, row)

    def _settle_run(self, run: Evaluation, row: RunRow) -> Evaluation:
        """Return `run` as finished if it is complete or has failed, and otherwise unfinished."""
        compiled_spec, failure = self._compiled_spec, row.run.failure or None
        is_complete = screening.is_complete(compiled_spec, run)
        if row.status is Status.STOPPED:
            self._add_note(row, "excluded, because the run was stopped early")
            if run.state not in FINISHED_RUN_STATES:
                run.excluded, run.exclusion_reason = True, row.run.exclusion_reason
            if not is_complete and not run.imported:
                failure = row.run.exclusion_reason
        if failure or is_complete:
            outputs = stack_rows([run.outputs], self._get_result(run))
            finished_run = build_finished_run(compiled_spec, run, outputs, failure)
            finished_run.MergeFrom(Evaluation(outputs=run.outputs))
            return finished_run
        if run.state not in FINISHED_RUN_STATES:
            names = [name for name in compiled_spec.output_names if name not in run.outputs]
            if run.imported:
                run.state = Evaluation.STATE_INCOMPLETE
            if names:
                outcome = "incomplete" if run.imported else "still open"
                self._add_note(row, f"{outcome}, until an import gives {format_name_list(names)}")
        return run
