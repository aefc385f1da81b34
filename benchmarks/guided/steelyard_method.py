"""Steelyard with its defaults, called through the engine."""

from collections.abc import Callable

from torch import Tensor

from steelyard_engine.guidance import propose_for
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import Answer, UtilityPosterior, ask, fit, gather, recommend
from steelyard_engine.problem import Problem
from steelyard_engine.space import Space, Variable
from steelyard_engine.surrogate import Runs


class SteelyardMethod:
    """Queries and recommendations are selected from the designs that were run."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.answers: list[Answer] = []
        self._posterior: UtilityPosterior | None = None

    def observe_runs(self, inputs: Tensor, outcomes: Tensor) -> None:
        space = Space((Variable(0.0, 1.0),) * inputs.shape[1])
        objectives = (Objective(Goal.MINIMIZE),) * outcomes.shape[1]
        self.problem = Problem(space, objectives, self.seed)
        self.runs = Runs(inputs, inputs[:, :0], outcomes)
        self.candidates, self._posterior = gather(outcomes, objectives, self.seed), None

    @property
    def posterior(self) -> UtilityPosterior:
        self._posterior = self._posterior or fit(self.candidates, self.answers)
        return self._posterior

    def ask_query(self, choose_option: Callable[[Tensor, int], int]) -> None:
        if pair := ask(self.posterior):
            options = self.runs.outputs[[pair.first, pair.second]]
            self.answers.append(Answer(options, choose_option(options, len(self.answers))))
            self._posterior = None

    def propose_inputs(self, count: int) -> Tensor:
        pending = self.runs.inputs[:0]
        return propose_for([self.posterior], self.problem, self.runs, pending, count)[0]

    def recommend_outcomes(self) -> Tensor:
        return self.runs.outputs[recommend(self.posterior, 1)[0]]
