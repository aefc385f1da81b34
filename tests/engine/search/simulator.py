"""A test problem with a known front, and a simulator that checks every requested batch."""

import math

import torch

from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import Answer, recommend
from steelyard_engine.search import (
    Designs,
    Problem,
    Results,
    SearchConfig,
    believe,
    drive,
    explore,
    improve,
)
from steelyard_engine.space import Space, Variable

MINIMIZE, MAXIMIZE = Objective(Goal.MINIMIZE), Objective(Goal.MAXIMIZE)
CUBE_PROBLEM = Problem(Space((Variable(0, 1),) * 3), (MINIMIZE, MINIMIZE))


def evaluate_arc(inputs):
    """The front is a quarter of the unit circle, attained where all later variables are 0.3."""
    radius = 1 + (inputs[:, 1:] - 0.3).square().sum(1)
    angle = inputs[:, 0] * math.pi / 2
    return radius[:, None] * torch.stack([1 - angle.cos(), 1 - angle.sin()], 1)


def to_row_set(inputs):
    return set(map(tuple, inputs.tolist()))


class CheckingSimulator:
    """Evaluates and records batches, and asserts that their inputs are unique and admissible."""

    def __init__(self, problem, compute_outcomes=evaluate_arc, compute_violation=None, **options):
        self.problem, self.config = problem, SearchConfig(**options)
        self.compute_outcomes, self.compute_violation = compute_outcomes, compute_violation
        self.batches = []

    def __call__(self, inputs):
        assert len(inputs) == len(inputs.unique(dim=0)) > 0
        assert self.problem.space.contains(inputs).all()
        if self.problem.input_violation:
            assert (self.problem.input_violation(inputs) <= 0).all()
        self.batches.append(inputs)
        violation = torch.zeros(len(inputs))
        if self.compute_violation:
            violation = self.compute_violation(inputs).clamp(min=0)
        return Results(self.compute_outcomes(inputs), violation)

    @property
    def evaluated_inputs(self):
        return torch.cat(self.batches)

    def run_initial_search(self, **options):
        first_batch_index = len(self.batches)
        archive = drive(explore(self.problem, config=self.config, **options), self)
        if batches := self.batches[first_batch_index:]:
            assert len(torch.cat(batches).unique(dim=0)) == sum(map(len, batches))
        return archive

    def run_elicitation(self, utility, query_count, initial_designs=None):
        """Return the design recommended after noise-free answers under `utility` of designs."""
        if initial_designs is None:
            initial_designs = self.run_initial_search(budget=3000)
        problem, added_designs, answers = self.problem, Designs.empty(), []
        for _ in range(query_count):
            search = improve(problem, initial_designs, added_designs, answers, config=self.config)
            step = drive(search, self)
            added_designs += step.found
            if step.pair is None:
                break
            options = (initial_designs + added_designs)[[step.pair.first, step.pair.second]]
            assert options.feasible.all()
            answers.append(Answer(problem.features(options), int(utility(options).argmax())))
        archive = initial_designs + added_designs
        assert len(archive.inputs.unique(dim=0)) == len(archive)
        posterior = believe(problem, initial_designs, added_designs, answers, self.config)
        return archive[recommend(posterior, 1)]
