"""The notes that accompany queries and menus. They are written for decision makers."""

import math
from collections.abc import Sequence

from steelyard_engine.preference import UtilityPosterior
from steelyard_store.evaluations.screening import describe_flagged_runs
from steelyard_store.event_log.state import SessionState
from steelyard_store.sessions.policies import get_policy
from steelyard_worker.sources.archive import Archive

A_PRIORI_NOTE = "This session is a priori: it asks no questions."
NO_QUERIES_LEFT_NOTE = (
    "Nothing is left to ask: your answers settle every pair that could change the choice."
)
INCONSISTENT_ANSWERS_NOTE = (
    "Some of your answers conflict with each other, so this menu is less certain than usual. "
    "Undo an answer that was a slip, or answer a few more questions."
)
NO_SIGNAL_NOTE = (
    "So far, your answers cannot be told apart from random choices, so this menu says little about "
    "what you prefer. Check each objective's direction, and undo any answer that you did not mean."
)
INCONSISTENT_GROUP_NOTE = (
    "At least one person's answers conflict with each other, so this menu is less certain than "
    "usual."
)
PREDICTED_OUTCOMES_NOTE = (
    "These outcomes are predicted from the runs so far. Confirming runs narrow their intervals."
)


def explain_missing_choice(
    state: SessionState, archive: Archive, posterior: UtilityPosterior | None
) -> str | None:
    """Return why there are fewer than two candidates, or None if there are at least two."""
    designs = archive.designs
    if posterior is None:
        if designs.failed.all():
            return _explain_missing_results(state)
        return _explain_infeasibility(state, archive)
    if len(posterior.candidates.rows) > 1:
        return None
    if designs.feasible.sum() > 1:
        qualifier = ", on average" if state.spec.uncertainties else ""
        return f"One design is at least as good as every other in every objective{qualifier}."
    return "Only one design meets the limits." if len(designs) > 1 else "Only one design is there."


def build_menu_notes(
    state: SessionState, archive: Archive, posteriors: Sequence[UtilityPosterior]
) -> list[str]:
    """Return the notes of a menu. `posteriors` is empty if no design is feasible."""
    notes = []
    if reason := explain_missing_choice(state, archive, posteriors[0] if posteriors else None):
        notes.append(reason)
    if any(posterior.diagnostics.is_inconsistent for posterior in posteriors):
        notes.append(INCONSISTENT_ANSWERS_NOTE if len(posteriors) == 1 else INCONSISTENT_GROUP_NOTE)
    if len(posteriors) == 1 and not posteriors[0].diagnostics.has_signal:
        notes.append(NO_SIGNAL_NOTE)
    if posteriors and archive.predicted_objectives:
        notes.append(PREDICTED_OUTCOMES_NOTE)
    return [*notes, *describe_flagged_runs(state)]


def _explain_missing_results(state: SessionState) -> str:
    if state.progress.last_failure:
        return f"No design has worked yet. The latest failure: {state.progress.last_failure}"
    if get_policy(state).has_simulator:
        return "There are not enough evaluations yet. Run the simulator."
    return "No design is within the limits and has all its formulas defined."


def _explain_infeasibility(state: SessionState, archive: Archive) -> str:
    if archive.missing_reason:
        return archive.missing_reason
    constraints = " and ".join(state.spec.constraints)
    note = f"No feasible design has been found yet: none meets {constraints}."
    names = archive.encoder.compiled_spec.objective_names
    if not names:
        return note
    nearest_index = int(archive.designs.violation.nan_to_num(math.inf).argmin())
    [nearest_design] = archive.build_design_messages([nearest_index])
    outcomes = ", ".join(f"{name} {nearest_design.outcomes[name]:.4g}" for name in names)
    return f"{note} The nearest has {outcomes}."
