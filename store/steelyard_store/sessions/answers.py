"""Serving queries, and recording and retracting answers."""

from steelyard.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from steelyard.v1.service_pb2 import (
    AddComparisonRequest,
    NextQueryResponse,
    SubmitAnswerRequest,
    UndoAnswerRequest,
)
from steelyard.v1.session_pb2 import Answer, Design, Query, Table, Verdict
from steelyard_store import limits
from steelyard_store.auth.people import has_room_for_person, validate_person
from steelyard_store.backends.contract import Job
from steelyard_store.event_log.journal import Change, Journal, serialize_blob
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import (
    TABLE_BLOB_NAME,
    get_posterior_blob_name,
    get_result_blob_name,
)
from steelyard_store.jobs.keys import PrefetchKey, create_job
from steelyard_store.sessions.answer_revision import OptionReviser
from steelyard_store.sessions.policies import get_policy
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.designs import resolve_options
from steelyard_store.v1.log_pb2 import Answered, Event, Prepared, Step


def get_next_query(state: SessionState, person: str) -> NextQueryResponse | Job | None:
    """Return the response, or the job that must run first, or None until more runs finish."""
    validate_person(state, person)
    policy, person_state = get_policy(state), state.get_person_state(person)
    query_id, answer_count = person_state.current_query_id, len(person_state.answers)
    if query_id is None:
        return policy.get_next_query_job(state, person)
    asked = state.query_events[query_id]
    if asked.options:
        return NextQueryResponse(query=state.build_query(query_id), answer_count=answer_count)
    if policy.expects_more_runs(state) and state.spec.preferences.mode != "a_priori":
        return None
    return NextQueryResponse(finished=asked.finished, answer_count=answer_count)


def submit_answer(journal: Journal, request: SubmitAnswerRequest) -> Answer:
    """Log and return the answer. If the next query was prefetched, log it in the same write."""

    def build_change(state: SessionState) -> Change | Answer:
        if existing_answer := _validate_answer(state, request):
            return existing_answer
        person = state.query_events[request.query_id].person
        answered = Answered(query_id=request.query_id, verdict=request.verdict)
        answered.revised_options.extend(_revise_outdated_options(journal, state, request.query_id))
        event = Event(answered=answered)
        new_state = state.with_event(event)
        if new_state.get_open_query(person):  # Another retracted query is asked again.
            return Change([event], enqueued_jobs=_get_prefetch_jobs(state, person))
        step = load_prefetched_step(journal, new_state, person)
        if step is None:
            job = get_policy(state).get_next_query_job(new_state, person)
            return Change([event], enqueued_jobs=[job])
        change = build_query_change(new_state, step)
        change.events = [event, *change.events]
        return change

    return journal.commit_idempotent(request.session_id, request, build_change, Answer)


def add_comparison(journal: Journal, request: AddComparisonRequest) -> Answer:
    """Log and return an answer about the caller's options. The next query then reflects it."""

    def build_change(state: SessionState) -> Change:
        validate_person(state, request.person)
        compiled_spec = CompiledSpec.from_spec(state.spec)
        options = resolve_options(compiled_spec, request.options, limits.MAX_OPTIONS)
        _validate_verdict(request.verdict, len(options))
        _check_answer_limit(state)
        query = Query(options=options, person=request.person)
        answer = Answer(query=query, verdict=request.verdict, added=True)
        return Change([Event(comparison_added=answer)])

    return journal.commit_idempotent(request.session_id, request, build_change, Answer)


def undo_answer(journal: Journal, request: UndoAnswerRequest) -> Answer:
    """Retract and return the person's answer to `query_id`, by default their latest."""

    def build_change(state: SessionState) -> Change:
        query_ids = [answer.query.id for answer in state.get_person_state(request.person).answers]
        if not query_ids:
            raise FailedPreconditionError("There is no answer to undo.")
        query_id = request.query_id or query_ids[-1]
        if query_id not in query_ids:
            raise FailedPreconditionError(f'There is no answer to undo for query "{query_id:.80}".')
        jobs = _get_prefetch_jobs(state, request.person)
        return Change([Event(retracted=query_id)], enqueued_jobs=jobs)

    return journal.commit_idempotent(request.session_id, request, build_change, Answer)


def load_prefetched_step(journal: Journal, state: SessionState, person: str) -> Step | None:
    """Return the query and posterior that were prefetched for exactly this state, if any."""
    blob_name = get_result_blob_name(create_job(state.id, PrefetchKey(person)))
    prefetched = journal.read_message(state.id, blob_name, Prepared) or Prepared()
    input_version = state.get_input_version(person)
    return next((step for step in prefetched.steps if step.basis == input_version), None)


def build_query_change(state: SessionState, step: Step) -> Change:
    """Return the change that opens the step's query, stores its posterior and prefetches."""
    person = step.asked.person
    if not has_room_for_person(state, person):
        return Change()  # The waiting call reports the limit.
    if step.basis.designs < state.correction_revision:
        return Change(enqueued_jobs=[get_policy(state).get_next_query_job(state, person)])
    return Change(
        [Event(asked=step.asked)],
        blobs={get_posterior_blob_name(person): serialize_blob(step.posterior)},
        enqueued_jobs=_get_prefetch_jobs(state, person) if step.asked.options else [],
    )


def _get_prefetch_jobs(state: SessionState, person: str) -> list[Job]:
    # A speculative query must not spend a simulator's budget.
    return [] if get_policy(state).has_simulator else [create_job(state.id, PrefetchKey(person))]


def _validate_answer(state: SessionState, request: SubmitAnswerRequest) -> Answer | None:
    """Reject an invalid or conflicting answer. Return the identical answer if one is logged."""
    asked = state.query_events.get(request.query_id)
    if asked is None or not asked.options:
        raise NotFoundError(
            f'Session {state.id} has shown no query "{request.query_id:.80}".', field="query_id"
        )
    _validate_verdict(request.verdict, len(asked.options))
    for answer in state.get_person_state(asked.person).answers:
        if answer.query.id == request.query_id:
            if answer.verdict == request.verdict:
                return answer
            raise FailedPreconditionError(
                f"Query {request.query_id} was already answered otherwise. Undo that answer first."
            )
    if request.query_id in state.dropped_answers:
        raise FailedPreconditionError(
            f"Query {request.query_id} was already answered, before a change of the spec."
        )
    _check_answer_limit(state)
    return None


def _check_answer_limit(state: SessionState) -> None:
    # Dropped answers count, because a later update can restore them.
    answer_count = state.answer_count + len(state.dropped_answers)
    limits.check_session_limit(answer_count + 1, limits.MAX_ANSWERS, "answers")


def _revise_outdated_options(journal: Journal, state: SessionState, query_id: str) -> list[Design]:
    """Return the options of a query as they apply now, or none if they are as it showed them."""
    if int(query_id) > state.search_space_revision:
        return []
    options = list(state.query_events[query_id].options)
    spec_revision = max(revision for revision in state.spec_history if revision < int(query_id))
    table = journal.read_message(state.id, TABLE_BLOB_NAME, Table)
    revised = OptionReviser(state.spec, table, state.usable_runs).revise_options(
        options, state.spec_history[spec_revision], int(query_id) < state.table_revision
    )
    if revised.missing_names:
        raise FailedPreconditionError(
            f"The spec has changed since query {query_id} was shown, and its designs have no value "
            f'for "{revised.missing_names[0]}". Get the next query.'
        )
    return [] if revised.options == options else revised.options


def _validate_verdict(verdict: Verdict, option_count: int) -> None:
    indices, order = list(range(option_count)), list(verdict.ranking.order)
    match verdict.WhichOneof("kind"):
        case "best" if verdict.best not in indices:
            message = f"best must be an option's index from 0 to {indices[-1]}, got {verdict.best}."
        case "ranking" if sorted(order) != indices:
            message = (
                f"ranking must hold each position from 0 to {indices[-1]} once, got {order!r:.80}."
            )
        case None | "same" | "skip" if not (verdict.same or verdict.skip):
            message = "verdict is empty. Give one of `best`, `ranking`, `same` and `skip`."
        case _:
            return
    raise InvalidArgumentError(message, field="verdict")
