"""BoTorch's qLogNEHVI (Daulton et al. 2021, Ament et al. 2023), on any surrogate."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from botorch.acquisition.acquisition import AcquisitionFunction as BoTorchAcquisitionFunction
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective import logei
from botorch.acquisition.multi_objective.objective import GenericMCMultiOutputObjective
from botorch.acquisition.objective import GenericMCObjective
from botorch.sampling.normal import SobolQMCNormalSampler
from torch import Tensor

from steelyard_engine.acquisition.function import AcquisitionFunction
from steelyard_engine.acquisition.reference_points import infer_signed_reference_point
from steelyard_engine.designs import is_feasible
from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.objectives import to_signed_outcomes
from steelyard_engine.pareto.bounds import compute_padded_bounds
from steelyard_engine.surrogate.global_seed import seed_global_generator
from steelyard_engine.surrogate.to_botorch import SurrogateModel

# The designs that are scored in one call. Each needs a joint posterior with the whole baseline.
_BLOCK_SIZE = 32

# On first use, BoTorch would compile a C++ kernel, which takes a minute and needs a compiler.
# No option prevents that, so the attempt is marked as done. BoTorch then uses its PyTorch code.
logei._load_attempted = True


@dataclass(frozen=True)
class QLogNEHVIConfig:
    """The number of quasi-Monte Carlo samples; the default is BoTorch's for several objectives."""

    sample_count: int = 128


@dataclass(frozen=True)
class QLogNEHVI(AcquisitionFunction):
    """Noisy EHVI, times the success probability. With one objective it is BoTorch's qLogNEI.

    Formulas and constraints are applied to every sample. They provide no gradients, so the function
    goes to the same evolutionary optimizer as the others.
    """

    config: QLogNEHVIConfig = field(default_factory=QLogNEHVIConfig)

    def __call__(self, designs: Tensor) -> Tensor:
        blocks = self._append_conditions(designs)[:, None].split(_BLOCK_SIZE)
        log_improvement = torch.cat([self._botorch_function(block) for block in blocks])
        surrogate, (_, ranges) = self.context.surrogate, self._normalization
        success_probability = surrogate.predict_success_probability(designs, self.scenarios)[:, 0]
        return log_improvement.exp() * ranges.prod() * success_probability

    @cached_property
    def _botorch_function(self) -> BoTorchAcquisitionFunction:
        context, objective_count = self.context, len(self.context.problem.objectives)
        # BoTorch needs a baseline even if narrowed bounds exclude every known design.
        designs = context.admissible_designs
        if not len(designs):
            designs = context.surrogate.runs.inputs
        baseline = self._append_conditions(remove_duplicate_rows(designs))
        model = SurrogateModel(context.surrogate)
        sampler = SobolQMCNormalSampler(torch.Size([self.config.sample_count]), seed=context.seed)
        # Pruning the baseline samples from the global generator.
        with seed_global_generator(context.seed):
            if objective_count == 1:
                objective = GenericMCObjective(
                    lambda samples, X: self._compute_objectives(samples, X)[..., 0]
                )
                return qLogNoisyExpectedImprovement(
                    model, baseline, sampler, objective, prune_baseline=True, cache_root=False
                )
            return logei.qLogNoisyExpectedHypervolumeImprovement(
                model,
                baseline.new_zeros(objective_count),
                baseline,
                sampler,
                GenericMCMultiOutputObjective(self._compute_objectives),
                prune_baseline=True,
                cache_root=False,
            )

    @cached_property
    def _normalization(self) -> tuple[Tensor, Tensor]:
        """The signed reference point (m,), and the ranges (m,) of the predicted outcomes."""
        context, designs = self.context, self.context.candidate_designs
        outcomes, violation = context.surrogate.predict_outcomes(designs, self.scenarios)
        signed_outcomes = to_signed_outcomes(outcomes, context.problem.objectives)
        feasible = is_feasible(outcomes, violation)
        lower, upper = compute_padded_bounds(signed_outcomes)
        reference_point = infer_signed_reference_point(context.problem, signed_outcomes, feasible)
        return reference_point, upper - lower

    def _compute_objectives(self, samples: Tensor, X: Tensor | None) -> Tensor:
        """Return normalized objectives (..., q, m) of output `samples` (..., q, p) at points `X`.

        The reference point is the origin, and an infeasible sample lies below it. BoTorch's own
        constraints cannot read `X`, and its smoothing constants assume objectives of order 1.
        """
        assert X is not None
        problem, (reference_point, ranges) = self.context.problem, self._normalization
        inputs, conditions = X.tensor_split([problem.space.variable_count], -1)
        outcomes, violation = problem.compute_outcomes(inputs, conditions, samples)
        objectives = (to_signed_outcomes(outcomes, problem.objectives) - reference_point) / ranges
        return objectives.masked_fill(~is_feasible(outcomes, violation)[..., None], -1.0)

    def _append_conditions(self, designs: Tensor) -> Tensor:
        """Return points (N, d + r) in the only scenario."""
        return torch.cat([designs, self.scenarios.expand(len(designs), -1)], -1)
