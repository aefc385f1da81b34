"""Loading utility posteriors, and storing the results that are derived from them."""

from collections.abc import Callable, Sequence

from steelyard_engine.preference import UtilityPosterior, fit, restore
from steelyard_store.event_log.journal import serialize_blob
from steelyard_store.jobs import blobs
from steelyard_store.sessions.policies import get_policy
from steelyard_store.v1.log_pb2 import Learnt, Posterior
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.preferences import deserialize_parameters, encode_answers
from steelyard_worker.sources.archive import Archive
from steelyard_worker.sources.registry import create_design_source


def load_posteriors(context: JobContext, people: Sequence[str]) -> list[UtilityPosterior]:
    """Return the posterior of each person, or an empty list if no design is feasible."""
    archive = create_design_source(context).load_archive()
    candidates, state = archive.candidates, context.state
    if candidates is None:
        return []

    def restore_or_fit(person: str) -> UtilityPosterior:
        answers = encode_answers(archive.encoder, state, person, archive.device)
        blob_name = blobs.get_posterior_blob_name(person)
        message = context.journal.read_message(state.id, blob_name, Posterior) or Posterior()
        parameters = deserialize_parameters(message, state.get_input_version(person))
        if parameters is None:
            return fit(candidates, answers)
        # `restore` refits if the parameters belong to another implementation of the prior.
        return restore(candidates, answers, parameters)

    return list(map(restore_or_fit, people))


def update_cached_result(
    context: JobContext,
    people: Sequence[str],
    build_result: Callable[[Archive, Sequence[UtilityPosterior]], Learnt],
) -> None:
    """Store `build_result(archive, posteriors)` as the job's result, unless it is up to date."""
    state, blob_name = context.state, blobs.get_result_blob_name(context.job)
    input_version = state.get_input_version(*people)
    cached_result = context.journal.read_message(state.id, blob_name, Learnt)
    if cached_result and cached_result.basis == input_version:
        return
    if get_policy(state).needs_initial_search(state):
        return
    archive = create_design_source(context).load_archive()
    result = build_result(archive, load_posteriors(context, people))
    result.basis.CopyFrom(input_version)
    context.commit_blobs({blob_name: serialize_blob(result, blobs.RESULT_TTL_SECONDS)})
