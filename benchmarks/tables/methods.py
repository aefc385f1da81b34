"""The compared methods. Each maps the answers so far to a recommended row and the next pair."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import moocore
import torch
from botorch.acquisition.preference import AnalyticExpectedUtilityOfBestOption
from botorch.exceptions.errors import ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models.pairwise_gp import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood
from torch import Tensor

from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import Answer, ask, fit, gather, recommend

RowPair = tuple[int, int]

RANDOM_PAIR_COUNT = 3
SHORTLIST_SIZE = 24


class Choice(NamedTuple):
    """The rows of a query in the order shown, and the index of the chosen one."""

    rows: RowPair
    best: int


class Method(Protocol):
    def __init__(self, table: Tensor, seed: int) -> None: ...

    def run_step(self, answers: Sequence[Choice]) -> tuple[int, RowPair | None]:
        """Refit to `answers`, and return the best row and the next pair, if any."""


def normalize_table(table: Tensor) -> tuple[Tensor, Tensor]:
    """Return the Pareto-optimal rows, and `table` scaled to 0 at their worst, 1 at their best."""
    rows = torch.from_numpy(moocore.is_nondominated(table.numpy())).nonzero()[:, 0]
    best, worst = table[rows].aminmax(dim=0)
    return rows, (worst - table) / (worst - best).clamp(min=1e-300)


class SteelyardMethod:
    """The engine with its defaults, on the unprocessed table."""

    def __init__(self, table: Tensor, seed: int) -> None:
        self.table = table
        self.candidates = gather(table, [Objective(Goal.MINIMIZE)] * table.shape[1], seed)

    def run_step(self, answers: Sequence[Choice]) -> tuple[int, RowPair | None]:
        posterior = fit(
            self.candidates,
            [Answer(self.table[list(rows)], best, is_shuffled=True) for rows, best in answers],
        )
        pair = ask(posterior)
        return recommend(posterior, 1)[0], (pair.first, pair.second) if pair else None


class BotorchMethod:
    """PairwiseGP and analytic EUBO with their defaults, on the normalized Pareto-optimal rows."""

    def __init__(self, table: Tensor, seed: int) -> None:
        self.rows, normalized = normalize_table(table)
        self.points, self.seed = normalized[self.rows], seed
        self.permutation = torch.randperm(len(self.rows), generator=torch.manual_seed(seed))

    def run_step(self, answers: Sequence[Choice]) -> tuple[int, RowPair | None]:
        best, pair = self.permutation[0], self.permutation[2 * len(answers) :][:2]
        if answers:
            ordered_rows = [(rows[best], rows[1 - best]) for rows, best in answers]
            compared = torch.searchsorted(self.rows, torch.tensor(ordered_rows))
            with warnings.catch_warnings(action="ignore"):
                model = self._fit_model(compared)
                best = self._find_incumbent(model)
                if len(answers) >= RANDOM_PAIR_COUNT:
                    pair = self._select_pair(model, best, compared)
        first, second = self.rows[pair].tolist()
        return int(self.rows[best]), (first, second)

    def _fit_model(self, compared: Tensor) -> PairwiseGP:
        torch.manual_seed(self.seed)
        unique_indices, comparisons = torch.unique(compared, return_inverse=True)
        model = PairwiseGP(self.points[unique_indices], comparisons)
        try:
            fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(model.likelihood, model))
        except ModelFittingError:
            model = PairwiseGP(self.points[unique_indices], comparisons)
        return model.eval()

    @torch.no_grad()
    def _find_incumbent(self, model: PairwiseGP) -> Tensor:
        # In blocks, since a posterior forms the covariance of all the points it is given.
        means = [model(block).mean for block in torch.split(self.points, 256)]
        return torch.cat(means).argmax()

    @torch.no_grad()
    def _select_pair(self, model: PairwiseGP, best: Tensor, compared: Tensor) -> Tensor:
        """Score every row against the incumbent `best`, then every new pair of a shortlist."""
        eubo = AnalyticExpectedUtilityOfBestOption(model)
        all_indices = torch.arange(len(self.points))
        values = eubo(self.points[torch.cartesian_prod(best[None], all_indices)])
        partners = values.topk(min(SHORTLIST_SIZE, len(values))).indices
        pairs = torch.combinations(torch.unique(torch.cat([best[None], partners])))
        is_answered = (pairs[:, None] == compared.sort(1).values).all(-1).any(-1)
        return pairs[eubo(self.points[pairs]).masked_fill(is_answered, -torch.inf).argmax()]
