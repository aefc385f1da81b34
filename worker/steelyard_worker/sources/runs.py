"""The design source of a session with a slow simulator."""

from collections.abc import Callable, Sequence
from functools import cache, partial

from torch import Tensor

from steelyard.errors import FailedPreconditionError
from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard.v1.session_pb2 import Design
from steelyard_engine import guidance
from steelyard_engine.advice import ScenarioOutcomes
from steelyard_engine.designs import Designs
from steelyard_engine.numerics.devices import select_device
from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.surrogate import Surrogate
from steelyard_engine.surrogate.registry import MIN_RUN_COUNT
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_worker.conversion import summaries
from steelyard_worker.conversion.spec import SpecEncoder
from steelyard_worker.sources import analysis_grid, run_estimates
from steelyard_worker.sources.analysis_grid import AnalysisGrid, SurrogatePrediction
from steelyard_worker.sources.archive import Archive
from steelyard_worker.sources.base import DesignSource
from steelyard_worker.sources.design_groups import group_designs
from steelyard_worker.sources.run_dataset import RunDataset, match_rows
from steelyard_worker.sources.study_message import build_study_message

# About as many designs as an acquisition function scores at once. It only selects the device.
PROPOSAL_DESIGN_COUNT = 512


class RunSource(DesignSource[Archive]):
    """The designs are those with a successful run.

    Their outcomes are the means of their runs. With noise or uncertainties, the surrogate predicts
    them instead.
    """

    def load_dataset(self, grid_element_count: int = 0) -> RunDataset:
        """Return the usable runs, which are cached with their surrogate until they change.

        Their device suits the largest of the fit, a proposal and `grid_element_count` predictions.
        """
        context, state = self.context, self.context.state
        compiled_spec = CompiledSpec.from_spec(state.spec)
        scenario_count = summaries.SUMMARY_SCENARIO_COUNT if state.spec.uncertainties else 1
        element_count = max(
            len(state.evaluations) ** 2 * len(compiled_spec.output_names),
            PROPOSAL_DESIGN_COUNT * scenario_count * len(compiled_spec.objective_names),
            grid_element_count,
        )
        device = select_device(context.device, element_count)
        cache_name = f"run_dataset/{device}"

        def build_dataset() -> RunDataset:
            entry = context.cache.get_entry(context.get_cache_key(cache_name))
            if entry is None or entry.value.encoder.spec != state.spec:
                return RunDataset(SpecEncoder(compiled_spec), state.usable_runs, device)
            previous: RunDataset = entry.value
            return RunDataset(
                previous.encoder, state.usable_runs, device, previous.latest_surrogate
            )

        version = (state.spec_revision, state.run_revision)
        return context.get_or_build(cache_name, version, build_dataset)

    def load_surrogate(self) -> Surrogate | None:
        """Return the surrogate of the usable runs."""
        return self.load_dataset().surrogate

    def build_archive(self) -> Archive:
        """Summarize the designs within the bounds. The baseline may lie outside them."""
        dataset = self.load_dataset()
        encoder, surrogate = dataset.encoder, dataset.surrogate
        runs, device = dataset.runs[dataset.runs.succeeded], dataset.runs.inputs.device
        if not len(runs) or (encoder.spec.uncertainties and surrogate is None):
            return Archive(encoder, device, Designs.empty())
        scenarios, weights = dataset.get_scenarios(summaries.SUMMARY_SCENARIO_COUNT)
        outcomes = None
        if surrogate and encoder.spec.uncertainties:
            predicted_names = encoder.output_encoder.names
            all_designs, outcomes = run_estimates.predict_summaries(
                encoder, surrogate, remove_duplicate_rows(runs.inputs), scenarios, weights
            )
            all_designs = run_estimates.verify_summaries(surrogate, all_designs, len(weights))
        else:
            predicted_names = dataset.noisy_output_names
            all_designs = run_estimates.summarize_runs(encoder, runs)
            if surrogate and predicted_names:
                all_designs = run_estimates.denoise_summaries(encoder, surrogate, all_designs)

        in_bounds = encoder.problem.space.contains(all_designs.inputs)
        designs, scenario_outcomes = all_designs[in_bounds], None
        if outcomes is not None:
            scenario_outcomes = ScenarioOutcomes(outcomes[in_bounds].__getitem__, weights)
        annotate_designs = partial(_build_annotations, dataset, predicted_names)
        return Archive(
            encoder,
            device,
            designs,
            _build_baseline_message(encoder, all_designs, annotate_designs),
            scenario_outcomes,
            lambda indices: annotate_designs(designs[list(indices)]),
            predicted_objectives=encoder.find_dependent_objectives(predicted_names),
            sample_unexplored_outcomes=_create_unexplored_sampler(surrogate, len(designs)),
        )

    def build_analysis_grid(self, options: AnalysisOptions) -> AnalysisGrid:
        """Predict the outcomes with the surrogate."""
        objective_count = len(self.context.state.spec.objectives)
        dataset = self.load_dataset(options.design_count * options.scenario_count * objective_count)
        encoder, runs = dataset.encoder, dataset.runs
        surrogate = _require_surrogate(dataset, "An analysis")
        inputs = analysis_grid.select_analysis_designs(
            encoder, runs.inputs[runs.succeeded], options, surrogate.predict_outcomes
        )
        scenarios, weights = analysis_grid.get_analysis_scenarios(encoder, options)
        scenarios, weights = scenarios.to(inputs), weights.to(inputs)
        results = analysis_grid.evaluate_in_blocks(
            surrogate.predict_outcomes, inputs, scenarios, objective_count
        )
        study = build_study_message(dataset, self.context.state)
        prediction = SurrogatePrediction(surrogate, inputs, scenarios[: len(weights)], study)
        return AnalysisGrid.from_results(
            encoder, inputs, results, weights, surrogate.predict_outcomes, prediction
        )

    def predict_outcomes(self, designs: Sequence[Design]) -> dict[int, Design]:
        """Predict the outcomes, and their intervals, with the surrogate."""
        dataset, messages = self.load_dataset(), {}
        encoder, surrogate = dataset.encoder, _require_surrogate(dataset, "A prediction")
        objective_names = encoder.find_dependent_objectives(encoder.output_encoder.names)
        for indices, *tensors in group_designs(encoder, designs, summaries.SUMMARY_SCENARIO_COUNT):
            inputs, scenarios, weights = (tensor.to(dataset.runs.inputs) for tensor in tensors)
            predicted, _ = run_estimates.predict_summaries(
                encoder, surrogate, inputs, scenarios, weights
            )
            annotations = run_estimates.build_interval_annotations(
                encoder, surrogate, predicted, scenarios, weights
            )
            for row, (index, message) in enumerate(zip(indices, annotations, strict=True)):
                message.MergeFrom(summaries.build_design_message(encoder, predicted, row))
                message.MergeFrom(Design(predicted=True, predicted_objectives=objective_names))
                message.run_count = len(dataset.find_successful_runs(predicted.inputs[row]))
                messages[index] = message
            self.context.report_progress(len(messages) / len(designs))
        return messages

    def compute_sensitivity_indices(self) -> Sequence[Tensor]:
        """Compute the indices of the surrogate. The intervals include its uncertainty."""
        surrogate = _require_surrogate(self.load_dataset(), "A sensitivity analysis")
        return guidance.compute_surrogate_sobol_indices(surrogate, self.context.state.spec.seed)


def _require_surrogate(dataset: RunDataset, subject: str) -> Surrogate:
    if dataset.surrogate is None:
        value_counts = dataset.runs.outputs.isfinite().sum(0)
        name = dataset.encoder.output_encoder.names[int(value_counts.argmin())]
        raise FailedPreconditionError(
            f"{subject} needs at least {MIN_RUN_COUNT} runs that succeeded with the output "
            f'"{name}", got {int(value_counts.min())}. Run the simulator.'
        )
    return dataset.surrogate


def _create_unexplored_sampler(
    surrogate: Surrogate | None, design_count: int
) -> Callable[[], Tensor] | None:
    """Return the value of `Archive.sample_unexplored_outcomes`. It samples at most once."""
    if surrogate is None:
        return None
    problem = surrogate.problem
    if design_count >= problem.space.cardinality:
        return None
    return cache(partial(guidance.sample_unexplored_outcomes, surrogate, problem.seed))


def _build_baseline_message(
    encoder: SpecEncoder, designs: Designs, annotate_designs: Callable[[Designs], list[Design]]
) -> Design | None:
    """Return the message of the baseline, or None if it has no successful run."""
    if not encoder.spec.baseline:
        return None
    summary = designs[match_rows(designs.inputs, encoder.baseline_inputs[0]) & ~designs.failed]
    if not summary:
        return None
    message = summaries.build_design_message(encoder, summary, 0)
    message.MergeFrom(annotate_designs(summary)[0])
    return message


def _build_annotations(
    dataset: RunDataset, predicted_names: Sequence[str], designs: Designs
) -> list[Design]:
    """Return the run count, extra outputs and prediction fields of `designs`.

    `predicted_names` are the outputs whose values come from the surrogate.
    """
    encoder = dataset.encoder
    objective_names = encoder.find_dependent_objectives(predicted_names)
    annotations = [Design() for _ in range(len(designs))]
    if encoder.spec.uncertainties and dataset.surrogate:
        annotations = run_estimates.build_interval_annotations(
            encoder,
            dataset.surrogate,
            designs,
            *dataset.get_scenarios(summaries.SUMMARY_SCENARIO_COUNT),
        )
    for annotation, design_inputs in zip(annotations, designs.inputs, strict=True):
        runs = dataset.find_successful_runs(design_inputs)
        # Under uncertainty, the numbers of a single run do not describe the design.
        extra_outputs = {
            name: value
            for name, value in runs[0].outputs.items()
            if name not in encoder.output_encoder.names
            and (value.HasField("string_value") or not encoder.spec.uncertainties)
        }
        annotation.MergeFrom(Design(details=extra_outputs, run_count=len(runs)))
        annotation.predicted = bool(predicted_names)
        annotation.predicted_objectives.extend(objective_names)
    return annotations
