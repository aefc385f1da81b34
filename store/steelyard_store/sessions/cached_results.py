"""Serving the menus, explanations and responses that workers have stored."""

from collections.abc import Callable, Sequence

from steelyard.goals import compute_loss
from steelyard.v1.session_pb2 import Menu
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.auth.people import validate_person
from steelyard_store.backends.contract import Job
from steelyard_store.event_log.journal import Journal
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import get_result_blob_name
from steelyard_store.sessions.policies import get_policy
from steelyard_store.v1.log_pb2 import Learnt


def create_result_poller(
    journal: Journal,
    initial_state: SessionState,
    job: Job,
    people: Sequence[str] | None,
    waits_for_search: bool = True,
) -> Callable[[SessionState], Learnt | Job]:
    """Return a callback that gives the result of `job` once it is current, else the job to run.

    A current result reflects the latest answers of `people`, or of all respondents if that is
    None, and the designs of `initial_state` or later ones. With `waits_for_search`, the search
    that follows a person's answer runs first, so that the result includes its designs.
    """
    policy = get_policy(initial_state)

    def load_result() -> Learnt | None:
        return journal.read_message(initial_state.id, get_result_blob_name(job), Learnt)

    initial_result = load_result() if initial_state.progress.open else None

    def poll_result(state: SessionState) -> Learnt | Job:
        result = load_result()
        input_version = state.get_input_version(*(state.respondents if people is None else people))
        if result and result.basis.answers == input_version.answers:
            # While runs keep finishing, a result that must include them all may never be ready,
            # so one that was stored during this call only has to reflect the spec and corrections.
            is_new = state.progress.open > 0 and result != initial_result
            min_revision = 0 if is_new else initial_state.design_revision
            if result.basis.designs >= max(
                min_revision, state.spec_revision, state.correction_revision
            ):
                return result
        if policy.needs_initial_search(state):
            return policy.get_next_query_job(state, person="")
        if waits_for_search and policy.searches_designs:
            for person in people or ():
                validate_person(state, person)
                if state.get_open_query(person) is None:
                    return policy.get_next_query_job(state, person)
        return job

    return poll_result


def build_menu(cached_result: Learnt, spec: Spec, size: int) -> Menu:
    """Truncate the menu of `cached_result` to `size` designs in place, and return it."""
    menu = cached_result.menu
    if 1 < len(menu.designs) < size:
        menu.notes.append(f"Only {len(menu.designs)} designs are distinct and not dominated.")
    del menu.designs[size:], menu.merits[size:]
    if menu.designs:
        menu.advice.CopyFrom(cached_result.advice[len(menu.designs) - 1])
    for objective in spec.objectives:
        name = objective.name
        losses = [compute_loss(objective, design.outcomes[name]) for design in menu.designs]
        for merit, loss in zip(menu.merits, losses, strict=True):
            shortfall = loss - min(losses)
            if shortfall > objective.resolution:
                merit.gives_up[name] = shortfall
    return menu
