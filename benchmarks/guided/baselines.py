"""The two BoTorch baselines. They negate the outcomes, because BoTorch maximizes."""

from collections.abc import Callable
from contextlib import suppress

import torch
from botorch.acquisition.acquisition import AcquisitionFunction
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.objective import LearnedObjective
from botorch.acquisition.preference import AnalyticExpectedUtilityOfBestOption
from botorch.exceptions.errors import ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.deterministic import FixedSingleSampleModel
from botorch.models.pairwise_gp import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood
from botorch.models.transforms import Normalize
from botorch.optim.optimize import optimize_acqf
from botorch.sampling.normal import SobolQMCNormalSampler
from botorch.utils.multi_objective.hypervolume import infer_reference_point
from botorch.utils.multi_objective.pareto import is_non_dominated
from gpytorch.mlls import ExactMarginalLogLikelihood  # type: ignore[import-untyped]
from torch import Tensor

RESTART_COUNT, RAW_SAMPLE_COUNT, MAX_ITERATIONS = 4, 128, 50
OUTCOME_SAMPLE_COUNT, UTILITY_SAMPLE_COUNT = 32, 8
RANDOM_PAIR_COUNT = 3


class BoTorchMethod:
    """A Gaussian process for each outcome, with BoTorch's defaults."""

    def __init__(self, seed: int) -> None:
        torch.manual_seed(seed)

    def observe_runs(self, inputs: Tensor, outcomes: Tensor) -> None:
        self.inputs, self.signed_outcomes = inputs, -outcomes
        self.model = SingleTaskGP(inputs, self.signed_outcomes)
        with suppress(ModelFittingError):
            fit_gpytorch_mll(ExactMarginalLogLikelihood(self.model.likelihood, self.model))
        self.model.eval()

    def maximize_acquisition(self, acquisition: AcquisitionFunction, count: int) -> Tensor:
        bounds = torch.stack([torch.zeros_like(self.inputs[0]), torch.ones_like(self.inputs[0])])
        best: Tensor = optimize_acqf(
            acquisition,
            bounds,
            q=count,
            num_restarts=RESTART_COUNT,
            raw_samples=RAW_SAMPLE_COUNT,
            options={"maxiter": MAX_ITERATIONS},
            retry_on_optimization_warning=False,
        )[0]
        return best.detach()


class QLogNEHVIMethod(BoTorchMethod):
    """qLogNEHVI, with the reference point inferred from the runs. It asks no queries."""

    def ask_query(self, choose_option: Callable[[Tensor, int], int]) -> None:
        pass

    def propose_inputs(self, count: int) -> Tensor:
        acquisition = qLogNoisyExpectedHypervolumeImprovement(
            self.model,
            infer_reference_point(self.signed_outcomes[is_non_dominated(self.signed_outcomes)]),
            self.inputs,
            SobolQMCNormalSampler(torch.Size([OUTCOME_SAMPLE_COUNT])),
            prune_baseline=True,
        )
        return self.maximize_acquisition(acquisition, count)

    def recommend_outcomes(self) -> None:
        return None


class PreferenceExplorationMethod(BoTorchMethod):
    """Lin et al. 2022: EUBO-ζ selects the queries, and qLogNEIUU the runs."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.answers: list[Tensor] = []

    def ask_query(self, choose_option: Callable[[Tensor, int], int]) -> None:
        answer_count = len(self.answers)
        options = (
            self.signed_outcomes[2 * answer_count :][:2]
            if answer_count < RANDOM_PAIR_COUNT
            else self._select_eubo_pair()
        )
        self.answers.append(options.flip(0) if choose_option(-options, answer_count) else options)
        if len(self.answers) >= RANDOM_PAIR_COUNT:
            self.utility = self._fit_utility()

    def propose_inputs(self, count: int) -> Tensor:
        acquisition = qLogNoisyExpectedImprovement(
            self.model,
            self.inputs,
            SobolQMCNormalSampler(torch.Size([OUTCOME_SAMPLE_COUNT])),
            LearnedObjective(self.utility, torch.Size([UTILITY_SAMPLE_COUNT])),
            prune_baseline=True,
            cache_root=False,
        )
        return self.maximize_acquisition(acquisition, count)

    @torch.no_grad()
    def recommend_outcomes(self) -> Tensor:
        means: Tensor = self.utility.posterior(self.signed_outcomes).mean  # type: ignore[attr-defined]
        return -self.signed_outcomes[means.argmax()]

    def _select_eubo_pair(self) -> Tensor:
        sample_path = FixedSingleSampleModel(self.model)
        pair = self.maximize_acquisition(
            AnalyticExpectedUtilityOfBestOption(self.utility, sample_path), 2
        )
        signed_outcomes: Tensor = sample_path(pair).detach()
        return signed_outcomes

    def _fit_utility(self) -> PairwiseGP:
        points, comparisons = torch.unique(torch.cat(self.answers), dim=0, return_inverse=True)
        model = PairwiseGP(
            points, comparisons.view(-1, 2), input_transform=Normalize(points.shape[1])
        )
        with suppress(ModelFittingError):
            fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(model.likelihood, model))
        return model.eval()
