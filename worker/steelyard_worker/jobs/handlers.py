"""The handler of each job kind. A handler receives the job context and the parsed job key."""

from collections.abc import Callable
from functools import partial
from typing import Any

from steelyard_store.jobs.keys import JobKind
from steelyard_worker.context import JobContext
from steelyard_worker.jobs import (
    analyses,
    choices,
    design_lists,
    explanations,
    menus,
    predictions,
    proposals,
    queries,
)
from steelyard_worker.jobs.predictions import respond_to_request

JOB_HANDLERS: dict[JobKind, Callable[[JobContext, Any], None]] = {
    JobKind.INITIAL_SEARCH: queries.run_initial_search,
    JobKind.NEXT_QUERY: queries.open_next_query,
    JobKind.PREFETCH: queries.prefetch_query,
    JobKind.CACHE_WARMUP: queries.warm_up_cache,
    JobKind.MENU: menus.compute_menu,
    JobKind.EXPLANATION: explanations.compute_explanation,
    JobKind.PROPOSAL: proposals.propose_runs,
    JobKind.DESIGN_LIST: design_lists.list_designs,
    JobKind.ANALYSIS: analyses.run_analysis,
    JobKind.CHOICE_PREDICTION: partial(respond_to_request, choices.predict_choice_probabilities),
    JobKind.OUTCOME_PREDICTION: partial(respond_to_request, predictions.predict_outcomes),
    JobKind.SENSITIVITY: partial(respond_to_request, predictions.compute_sensitivity_indices),
}
