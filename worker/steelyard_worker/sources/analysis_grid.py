"""The input of a robustness analysis: the outcomes of designs × scenarios."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import torch
from torch import Tensor

from steelyard.errors import FailedPreconditionError
from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard.v1.session_pb2 import Design, Study
from steelyard_engine.optimization.candidates import build_candidate_designs
from steelyard_engine.optimization.evolution import evolve_pareto_designs
from steelyard_engine.problem import GridEvaluator
from steelyard_engine.risk.verification import needs_verification, verify_chance_constraint
from steelyard_engine.surrogate import Surrogate
from steelyard_store import limits
from steelyard_store.backends.contract import Blob
from steelyard_worker.conversion.spec import SpecEncoder

# Up to this many variables, a space-filling sample reaches the Pareto fronts, and other designs
# would only bias the coverage measure.
MAX_SPACE_FILLING_VARIABLES = 2
# With more variables, designs are evolved toward the Pareto fronts of this many scenarios.
EVOLUTION_SCENARIO_COUNT = 8
# The number of (design, scenario) pairs that are evaluated at once.
BLOCK_SIZE = 2**19


class SurrogatePrediction(NamedTuple):
    """The surrogate that predicted a grid at `inputs` (N, d) × `scenarios` (S, r)."""

    surrogate: Surrogate
    inputs: Tensor
    scenarios: Tensor
    study: Study


@dataclass(frozen=True)
class AnalysisGrid:
    """Outcomes (N, S, m), constraint violation (N, S) and scenario weights (S,).

    `conditional_results` has outcomes (N, m) and violation (N,) for each of `options.conditions`.
    `build_design_message` maps a design index to a message without outcomes. `verified` (N,)
    marks the designs that meet the chance constraint in fresh scenarios, if that was tested.
    With `is_noisy`, scenarios are also replicates. `reusable_blobs` hold new simulator outputs.
    """

    encoder: SpecEncoder
    outcomes: Tensor
    violation: Tensor
    weights: Tensor
    conditional_results: list[tuple[Tensor, Tensor]]
    build_design_message: Callable[[int], Design]
    prediction: SurrogatePrediction | None = None
    verified: Tensor | None = None
    is_noisy: bool = False
    reusable_blobs: dict[str, Blob | None] = field(default_factory=dict)

    @classmethod
    def from_results(
        cls,
        encoder: SpecEncoder,
        inputs: Tensor,
        results: tuple[Tensor, Tensor],
        weights: Tensor,
        evaluate_grid: GridEvaluator | None = None,
        prediction: SurrogatePrediction | None = None,
    ) -> Self:
        """Return the grid of the outcomes and violation at `get_analysis_scenarios`.

        `evaluate_grid` serves to verify the chance constraint, and must need no simulator.
        """
        predicted_objectives = encoder.find_dependent_objectives(
            encoder.output_encoder.names if prediction else []
        )
        verified = None
        if evaluate_grid and needs_verification(encoder.problem, len(weights)):
            verified = verify_chance_constraint(encoder.problem, evaluate_grid, inputs) == 0
        input_columns = encoder.variable_encoder.decode_columns(inputs)

        def build_message(index: int) -> Design:
            return Design(
                inputs=encoder.build_input_map(input_columns, index),
                predicted=prediction is not None,
                predicted_objectives=predicted_objectives,
            )

        outcomes, extra_outcomes = results[0].tensor_split([len(weights)], 1)
        violation, extra_violation = results[1].tensor_split([len(weights)], 1)
        conditional = list(zip(extra_outcomes.unbind(1), extra_violation.unbind(1), strict=True))
        return cls(
            encoder, outcomes, violation, weights, conditional, build_message, prediction, verified
        )


def get_analysis_scenarios(encoder: SpecEncoder, options: AnalysisOptions) -> tuple[Tensor, Tensor]:
    """Return S sampled scenarios followed by `options.conditions`, and the weights (S,)."""
    scenarios, weights = encoder.get_scenarios(options.scenario_count)
    return torch.cat([scenarios, encode_conditions(encoder, options)]), weights


def encode_conditions(encoder: SpecEncoder, options: AnalysisOptions) -> Tensor:
    """Return the k entries of `options.conditions` as scenarios (k, r)."""
    return encoder.condition_encoder.encode_rows([entry.values for entry in options.conditions])


def select_analysis_designs(
    encoder: SpecEncoder,
    known_inputs: Tensor,
    options: AnalysisOptions,
    evaluate_grid: GridEvaluator | None,
) -> Tensor:
    """Return the designs (N, d) to analyze: known, space-filling and evolved ones.

    `evaluate_grid` maps designs and scenarios to outcomes and violation without a simulator.
    If it is None, no designs are evolved.
    """
    problem, count = encoder.problem, options.design_count
    inputs = build_candidate_designs(problem, known_inputs, problem.seed, count)
    if not len(inputs):
        raise FailedPreconditionError("No design meets the constraints on inputs.")
    if evaluate_grid and problem.space.variable_count > MAX_SPACE_FILLING_VARIABLES:
        scenarios = encoder.get_scenarios(EVOLUTION_SCENARIO_COUNT)[0].to(inputs)
        evolved_inputs = evolve_pareto_designs(
            problem, evaluate_grid, inputs, scenarios, count, problem.seed
        )
        inputs = torch.cat([inputs, evolved_inputs])
    scenarios, _ = encoder.get_scenarios(options.scenario_count)
    return inputs[: limits.MAX_ANALYZED_OUTCOMES // (len(scenarios) * len(problem.objectives))]


def evaluate_in_blocks(
    evaluate_grid: GridEvaluator, inputs: Tensor, scenarios: Tensor, objective_count: int
) -> tuple[Tensor, Tensor]:
    """Return `evaluate_grid(inputs, scenarios)`. Blocks bound the memory and the time of a call."""
    violation = inputs.new_empty(len(inputs), len(scenarios))
    outcomes = inputs.new_empty(*violation.shape, objective_count)
    block_size = max(1, BLOCK_SIZE // len(scenarios))
    for start in range(0, len(inputs), block_size):
        rows = slice(start, start + block_size)
        outcomes[rows], violation[rows] = evaluate_grid(inputs[rows], scenarios)
    return outcomes, violation
