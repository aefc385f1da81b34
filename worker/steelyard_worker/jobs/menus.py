"""The job that computes a menu for one person or for a group."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from steelyard.v1.session_pb2 import Menu
from steelyard_engine import advice
from steelyard_engine.preference import UtilityPosterior
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.keys import MenuKey
from steelyard_store.limits import MAX_MENU_SIZE
from steelyard_store.v1.log_pb2 import Learnt
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.advice import build_advice_messages
from steelyard_worker.conversion.explanations import find_disagreements, format_ranking_reason
from steelyard_worker.conversion.preferences import encode_features
from steelyard_worker.jobs import notes
from steelyard_worker.jobs.posteriors import update_cached_result
from steelyard_worker.sources.archive import Archive


def compute_menu(context: JobContext, key: MenuKey) -> None:
    """Store the longest menu. Selection is greedy, so every shorter menu is a prefix of it."""
    people = context.state.respondents if key.aggregation else [key.person]
    update_cached_result(context, people, partial(_build_result, context.state, key, people))


def recommend_designs(
    state: SessionState,
    archive: Archive,
    posteriors: Sequence[UtilityPosterior],
    aggregation: advice.GroupAggregation,
    size: int,
    unexplored_outcomes: Tensor | None = None,
) -> advice.Recommendation:
    """Return the menu of up to `size` designs of `archive`, under the session's risk level."""
    scenario_outcomes = _get_scenario_outcomes(state, archive)
    return advice.advise(
        posteriors, size, aggregation, scenario_outcomes, unexplored_outcomes=unexplored_outcomes
    )


def parse_aggregation(name: str) -> advice.GroupAggregation:
    """Return the aggregation that a job key names. For one person, the name is empty."""
    return advice.GroupAggregation[name.upper() or "MEAN"]


def _build_result(
    state: SessionState,
    key: MenuKey,
    people: Sequence[str],
    archive: Archive,
    posteriors: Sequence[UtilityPosterior],
) -> Learnt:
    menu = Menu(
        notes=notes.build_menu_notes(state, archive, posteriors),
        answer_count=sum(len(state.get_person_state(person).answers) for person in people),
        baseline=archive.baseline,
    )
    if not posteriors:
        return Learnt(menu=menu)
    aggregation, compiled_spec = parse_aggregation(key.aggregation), archive.encoder.compiled_spec
    unexplored_outcomes = None
    if archive.sample_unexplored_outcomes and not compiled_spec.has_utility_over_decisions:
        unexplored_outcomes = archive.sample_unexplored_outcomes()
    recommendation = recommend_designs(
        state, archive, posteriors, aggregation, MAX_MENU_SIZE, unexplored_outcomes
    )
    menu.designs.extend(archive.build_design_messages(recommendation.rows))
    outcome_ranges = archive.compute_outcome_ranges(posteriors[0], recommendation.rows)
    menu.MergeFrom(Menu(possible=outcome_ranges))
    for index, probability in enumerate(recommendation.probability_best.tolist()):
        merit = menu.merits.add(chance_best=probability)
        if key.aggregation:
            satisfaction = recommendation.satisfaction[:, index].tolist()
            merit.satisfaction.update(zip(people, satisfaction, strict=True))

    if len(people) > 1 and not compiled_spec.has_utility_over_decisions:
        importances = dict(zip(people, map(_compute_importances, posteriors), strict=True))
        menu.disagreements.extend(find_disagreements(compiled_spec.objective_names, importances))
    if len(menu.designs) > 1 and not compiled_spec.has_utility_over_decisions:
        features = encode_features(archive.encoder, menu.designs[:2]).to(archive.device)
        parts = advice.attribute_difference(posteriors, aggregation, features).tolist()
        menu.ranking_reason = format_ranking_reason(state.spec.objectives, menu.designs[:2], parts)
    if not key.aggregation and menu.answer_count:
        menu.error_rate = posteriors[0].diagnostics.error_rate
    advice_messages = build_advice_messages(
        recommendation,
        has_signal=any(posterior.diagnostics.has_signal for posterior in posteriors),
        is_group=len(people) > 1,
        has_unexplored_designs=unexplored_outcomes is not None,
    )
    return Learnt(menu=menu, advice=advice_messages)


def _get_scenario_outcomes(state: SessionState, archive: Archive) -> advice.ScenarioOutcomes | None:
    has_utility_over_decisions = archive.encoder.compiled_spec.has_utility_over_decisions
    if archive.scenario_outcomes is None or has_utility_over_decisions:
        return None
    # Under uncertainty, a design whose mean outcomes are dominated can have the highest utility.
    return replace(
        archive.scenario_outcomes,
        risk_level=state.spec.preferences.risk_level or None,
        eligible_rows=archive.feasible_indices,
    )


def _compute_importances(posterior: UtilityPosterior) -> list[float]:
    config = advice.ExplanationConfig(sample_count=advice.ExplanationConfig.group_sample_count)
    return [item.importance.value for item in advice.explain(posterior, 0, config).objectives]
