"""The jobs that lead to a person's next query."""

from steelyard.v1.session_pb2 import Verdict
from steelyard_engine import preference
from steelyard_store.event_log.journal import Change, serialize_blob
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import get_result_blob_name
from steelyard_store.jobs.keys import CacheWarmupKey, InitialSearchKey, NextQueryKey, PrefetchKey
from steelyard_store.sessions.answers import build_query_change, load_prefetched_step
from steelyard_store.sessions.policies import get_policy
from steelyard_store.v1.log_pb2 import Answered, Asked, Event, Prepared, Step
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.preferences import serialize_posterior
from steelyard_worker.jobs import notes
from steelyard_worker.sources.registry import create_design_source
from steelyard_worker.sources.search import SearchSource

DEFAULT_OPTION_COUNT = 2
MAX_PREFETCHED_QUERIES = 3
PREFETCH_TTL_SECONDS = 24 * 3600


def run_initial_search(context: JobContext, key: InitialSearchKey) -> None:
    """Log the result of the initial search, and enqueue the first query."""
    policy = get_policy(context.state)
    if not policy.needs_initial_search(context.state):
        return
    explored = SearchSource(context).run_initial_search()

    def build_change(state: SessionState) -> Change:
        if state.search_space_revision != context.state.search_space_revision:
            return Change(blobs=context.blob_deletions, enqueued_jobs=[context.job])
        event = Event(explored=explored)
        next_job = policy.get_next_query_job(state.with_event(event), "")
        return Change([event], context.blob_deletions, [next_job])

    context.commit_change(build_change)


def open_next_query(context: JobContext, key: NextQueryKey) -> None:
    """Log the person's next query, or the reason why there is none."""
    state, person = context.state, key.person
    if state.get_open_query(person) or get_policy(state).needs_initial_search(state):
        return
    step = load_prefetched_step(context.journal, state, person)
    if step is None:
        step = _compute_step(context, state, person)

    def build_change(latest_state: SessionState) -> Change | None:
        if latest_state.get_open_query(person):
            return None
        if _is_step_stale(step, latest_state):
            return Change(enqueued_jobs=[context.job])
        change = build_query_change(latest_state, step)
        change.blobs |= context.blob_deletions
        return change

    context.commit_change(build_change)


def prefetch_query(context: JobContext, key: PrefetchKey) -> None:
    """Compute the query that follows one more of the most probable answers.

    The job enqueues itself for the remaining answers, so that urgent jobs can run in between.
    """
    state, person = context.state, key.person
    query_id, query = state.get_person_state(person).current_query_id, state.get_open_query(person)
    if not (query_id and query and query.options) or get_policy(state).needs_initial_search(state):
        return
    option_indices = sorted(range(len(query.options)), key=lambda index: -query.chances[index])
    next_states = [
        state.with_event(Event(answered=Answered(query_id=query_id, verdict=Verdict(best=index))))
        for index in option_indices[:MAX_PREFETCHED_QUERIES]
    ]
    steps = [
        load_prefetched_step(context.journal, next_state, person) for next_state in next_states
    ]
    if all(steps):
        return
    missing_index = steps.index(None)
    steps[missing_index] = _compute_step(context, next_states[missing_index], person)
    blob = serialize_blob(Prepared(steps=filter(None, steps)), PREFETCH_TTL_SECONDS)
    change = Change(blobs={get_result_blob_name(context.job): blob})
    if not all(steps):
        change.enqueued_jobs = [context.job]
    context.commit_change(lambda _: change)


def warm_up_cache(context: JobContext, key: CacheWarmupKey) -> None:
    """Cache the archive before the first query, because building it may fit a surrogate."""
    create_design_source(context).load_archive()


def _is_step_stale(step: Step, state: SessionState) -> bool:
    """Return whether `step` was computed from inputs that `state` has invalidated."""
    input_version = state.get_input_version(step.asked.person)
    if input_version.answers != step.basis.answers:
        return True
    if step.asked.options:
        # New runs do not invalidate a query, but new bounds or constraints do.
        return state.search_space_revision > step.basis.designs
    return input_version.designs != step.basis.designs


def _compute_step(context: JobContext, state: SessionState, person: str) -> Step:
    """Return the next query of `person` in `state`, with the posterior that selected it."""
    source = create_design_source(context)
    archive, posterior, pair, added_designs = source.select_pair(state, person)
    preferences = state.spec.preferences
    if preferences.mode == "a_priori":
        asked = Asked(finished=notes.A_PRIORI_NOTE)
    elif pair is None or posterior is None:
        reason = notes.explain_missing_choice(state, archive, posterior)
        asked = Asked(finished=reason or notes.NO_QUERIES_LEFT_NOTE)
    else:
        query = preference.widen(posterior, pair, preferences.options or DEFAULT_OPTION_COUNT)
        asked = Asked(
            options=archive.build_design_messages(query.rows),
            chances=query.choice_probabilities,
            possible=archive.compute_outcome_ranges(posterior, query.rows),
            baseline=archive.baseline,
        )
    asked.MergeFrom(Asked(person=person, found=added_designs))
    version = state.get_input_version(person)
    return Step(basis=version, asked=asked, posterior=serialize_posterior(posterior, version))
