"""The job that runs a robustness analysis."""

from collections.abc import Callable
from itertools import islice

from torch import Tensor

from steelyard.errors import FailedPreconditionError, InvalidArgumentError
from steelyard.v1.analysis_pb2 import AnalysisOptions, Operation
from steelyard_engine import robustness
from steelyard_engine.advice import compute_scenario_utilities
from steelyard_engine.numerics.devices import select_device
from steelyard_engine.robustness import MeasureIntervals, RobustnessAnalysis
from steelyard_store.jobs.blobs import get_request_blob_name
from steelyard_store.jobs.keys import AnalysisKey
from steelyard_store.sessions.analyses import UTILITY_MEASURES
from steelyard_worker.context import JobContext
from steelyard_worker.jobs.analysis_messages import build_analysis_header, build_robust_designs
from steelyard_worker.jobs.pagination import commit_pages, has_stored_pages
from steelyard_worker.jobs.posteriors import load_posteriors
from steelyard_worker.sources.analysis_grid import AnalysisGrid
from steelyard_worker.sources.registry import create_design_source

DESIGNS_PER_PAGE = 250
# The completed fraction of the job at the start and at the end of each stage.
PROGRESS_RANGES = {
    "measures": (0.1, 0.4),
    "model_interval": (0.45, 0.8),
    "sampling_interval": (0.8, 0.9),
    "pages": (0.9, 1.0),
}


def run_analysis(context: JobContext, key: AnalysisKey) -> None:
    """Store the robustness measures of the designs, best first, as pages of an operation."""
    request_blob_name = get_request_blob_name(context.job)
    options = context.journal.read_message(context.state.id, request_blob_name, AnalysisOptions)
    if options is None or has_stored_pages(context):
        return
    context.report_progress(0.0)
    grid = create_design_source(context).build_analysis_grid(options)
    analysis = _analyze_grid(context, grid, options)
    utilities = _compute_utilities(context, grid, options)
    if options.order_by in utilities:
        scores = utilities[options.order_by].to(analysis.weights)
        ranking, utilities[options.order_by] = analysis.rank_by_utility(scores)
    else:
        ranking = _rank_by_measure(grid, analysis, options)
    top_indices = robustness.select_top_percent(ranking, options.top_percent)
    intervals = _compute_intervals(context, grid, analysis, top_indices, options)

    header = build_analysis_header(grid, analysis, options, len(top_indices))
    pages = [Operation(id=key.operation_id) for _ in range(0, len(ranking), DESIGNS_PER_PAGE)]
    pages[0].analysis.CopyFrom(header)
    designs = build_robust_designs(grid, analysis, ranking, utilities, intervals)
    report_pages = _create_stage_reporter(context, "pages")
    for index, page in enumerate(pages):
        report_pages(index / len(pages))
        page.analysis.designs.extend(islice(designs, DESIGNS_PER_PAGE))
    commit_pages(context, pages)


def _analyze_grid(
    context: JobContext, grid: AnalysisGrid, options: AnalysisOptions
) -> RobustnessAnalysis:
    problem, names = grid.encoder.problem, grid.encoder.compiled_spec.objective_names
    origin = tuple(options.origin.get(name) for name in names)
    config = robustness.RobustnessConfig(options.risk_level, problem.constraint_probability, origin)
    # Posterior samples are analyzed too, so a predicted grid stays on its surrogate's device.
    device = grid.outcomes.device
    if not grid.prediction:
        device = select_device(context.device, grid.outcomes.numel())
    outcomes, violation, weights = (
        tensor.to(device) for tensor in (grid.outcomes, grid.violation, grid.weights)
    )
    try:
        return robustness.analyze_robustness(
            outcomes,
            violation,
            weights,
            problem.objectives,
            config,
            verified=None if grid.verified is None else grid.verified.to(device),
            report_progress=_create_stage_reporter(context, "measures"),
        )
    except ValueError as error:
        raise InvalidArgumentError(str(error), field="options") from error


def _compute_utilities(
    context: JobContext, grid: AnalysisGrid, options: AnalysisOptions
) -> dict[str, Tensor]:
    """Return the expected utility and its CVaR (N,) by name, if requested or there are answers."""
    is_requested = options.order_by in UTILITY_MEASURES
    has_answers = bool(context.state.get_person_state(options.person).answers)
    if grid.encoder.compiled_spec.has_utility_over_decisions or not (is_requested or has_answers):
        return {}
    if posteriors := load_posteriors(context, [options.person]):
        utilities = compute_scenario_utilities(
            posteriors[0], grid.outcomes, grid.weights, options.risk_level
        )
        return dict(zip(UTILITY_MEASURES, utilities, strict=True))
    if is_requested:
        raise FailedPreconditionError(
            f'order_by "{options.order_by}" needs a utility, but no design is feasible yet.'
        )
    return {}


def _rank_by_measure(
    grid: AnalysisGrid, analysis: RobustnessAnalysis, options: AnalysisOptions
) -> Tensor:
    """Return design indices (N,), best first. Designs that fail the chance constraint are last."""
    names = grid.encoder.compiled_spec.objective_names
    objective_index = names.index(options.objective) if options.objective else None
    return analysis.rank_designs(robustness.Measure[options.order_by.upper()], objective_index)


def _compute_intervals(
    context: JobContext,
    grid: AnalysisGrid,
    analysis: RobustnessAnalysis,
    top_indices: Tensor,
    options: AnalysisOptions,
) -> dict[str, MeasureIntervals]:
    """Return the intervals of the top designs, by field name in `RobustDesign`."""
    problem, intervals = grid.encoder.problem, {}
    if grid.prediction:
        surrogate, inputs, scenarios, _ = grid.prediction
        intervals["model_interval"] = robustness.compute_posterior_intervals(
            analysis,
            top_indices,
            surrogate,
            inputs,
            scenarios,
            problem.seed,
            report_progress=_create_stage_reporter(context, "model_interval"),
        )
    # There is no sampling error if the scenarios enumerate the conditions of a noise-free model.
    if grid.is_noisy or problem.conditions.cardinality > options.scenario_count:
        intervals["sampling_interval"] = robustness.compute_bootstrap_intervals(
            analysis,
            top_indices,
            problem.seed,
            report_progress=_create_stage_reporter(context, "sampling_interval"),
        )
    return intervals


def _create_stage_reporter(context: JobContext, stage: str) -> Callable[[float], None]:
    """Return a callback that converts the completed fraction of `stage` to that of the job."""
    start, end = PROGRESS_RANGES[stage]
    return lambda fraction: context.report_progress(start + fraction * (end - start))
