"""The single point at which a search requests evaluations."""

import torch
from torch import Tensor

from steelyard_engine.designs import Designs
from steelyard_engine.numerics.duplicates import compute_row_keys, remove_duplicate_rows
from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.optimization.candidates import repair_inputs
from steelyard_engine.optimization.driver import Search, drive_nested
from steelyard_engine.optimization.projection import project_inputs
from steelyard_engine.optimization.rounding import round_inputs
from steelyard_engine.optimization.variation import generate_offspring
from steelyard_engine.problem import Problem
from steelyard_engine.search.budget import Budget


class BudgetedEvaluator(Budget):
    """The mutable state of one search: its random stream, its budget and the designs evaluated."""

    def __init__(
        self, problem: Problem, known_designs: Designs, budget: int | None, stream_id: int
    ) -> None:
        super().__init__(budget)
        self.problem = problem
        self.rng = create_rng(problem.seed, stream_id)
        self.evaluation_count = 0
        self._evaluated_keys = set(compute_row_keys(known_designs.inputs))

    def evaluate_inputs(self, inputs: Tensor) -> Search[Designs]:
        """Evaluate the new, feasible `inputs` within the budget, and return those that succeed."""
        inputs = round_inputs(self.problem, self.problem.filter_feasible_inputs(inputs))
        indices: list[int] = []
        for index, key in enumerate(compute_row_keys(inputs)):
            if key not in self._evaluated_keys and len(indices) < self.remaining_budget:
                self._evaluated_keys.add(key)
                indices.append(index)
        if not indices:
            return Designs.empty(self.problem.space.variable_count, len(self.problem.objectives))
        designs = yield from self._request_results(inputs[indices])
        return designs[~designs.failed]

    def evaluate_offspring(
        self, population: Designs, elite_indices: Tensor, offspring_count: int
    ) -> Search[Designs]:
        """Generate, repair and evaluate `offspring_count` designs per row of `elite_indices`."""
        inputs, parents = generate_offspring(
            self.problem.space, population.inputs, elite_indices, offspring_count, self.rng
        )
        # Repair toward a parent on a constraint boundary returns the parent itself. Half of the
        # anchors are therefore random designs, which lets offspring move along the boundary.
        anchors = population.inputs[self.rng.integers(len(population), size=len(inputs))]
        anchors[::2] = parents[::2]
        return (
            yield from self.evaluate_inputs(repair_inputs(self.problem, inputs, anchors, self.rng))
        )

    def project_designs(self, designs: Designs) -> Search[Designs]:
        """Move infeasible `designs` onto the outcome constraints, and return those that arrive.

        Each finite difference costs an evaluation. Its step can be too small for duplicate
        detection, so these evaluations are identified by their exact values.
        """
        evaluated = designs
        indices_by_key = {key: index for index, key in enumerate(_to_exact_keys(designs.inputs))}

        def evaluate_violation(inputs: Tensor) -> Search[Tensor]:
            nonlocal evaluated
            keys, new_rows = _to_exact_keys(inputs), list[int]()
            is_new = torch.tensor(
                [key not in self._evaluated_keys for key in compute_row_keys(inputs)]
            )
            is_allowed = self.problem.satisfies_input_constraints(inputs) & is_new.bool()
            for row in is_allowed.nonzero()[:, 0].tolist():
                if keys[row] not in indices_by_key and len(new_rows) < self.remaining_budget:
                    indices_by_key[keys[row]] = len(indices_by_key)
                    new_rows.append(row)
            if new_rows:
                evaluated += yield from self._request_results(inputs[new_rows])
            violation = evaluated.violation.masked_fill(evaluated.failed, torch.inf)
            indices = torch.tensor([indices_by_key.get(key, -1) for key in keys], dtype=torch.long)
            return violation[indices].masked_fill(indices < 0, torch.inf)

        projection = project_inputs(self.problem.space, designs.inputs, designs.violation, self.rng)
        inputs, violation = yield from drive_nested(projection, evaluate_violation)
        inputs = inputs[violation <= 0]
        rounded = round_inputs(self.problem, inputs)
        stays_feasible = (yield from evaluate_violation(rounded)) <= 0
        arrived = remove_duplicate_rows(rounded.where(stays_feasible[:, None], inputs))
        self._evaluated_keys.update(compute_row_keys(evaluated.inputs))
        return evaluated[[indices_by_key[key] for key in _to_exact_keys(arrived)]]

    def _request_results(self, inputs: Tensor) -> Search[Designs]:
        self.remaining_budget -= len(inputs)
        self.evaluation_count += len(inputs)
        results = yield inputs
        return Designs(inputs, results.outcomes.to(inputs), results.violation.to(inputs))


def _to_exact_keys(inputs: Tensor) -> list[tuple[float, ...]]:
    return list(map(tuple, inputs.tolist()))
