"""Verification of a table's chance constraint in fresh samples of its uncertainties."""

from dataclasses import replace

import torch
from torch import Tensor

from steelyard_engine.designs import Designs
from steelyard_engine.objectives import are_monotonic, to_signed_outcomes
from steelyard_engine.pareto.dominance import compute_pareto_ranks
from steelyard_engine.risk.chance_constraints import compute_scenario_violation
from steelyard_engine.risk.verification import ChanceConstraintTest, needs_verification
from steelyard_worker.conversion.summaries import SUMMARY_SCENARIO_COUNT
from steelyard_worker.sources.analysis_grid import BLOCK_SIZE
from steelyard_worker.sources.table_dataset import TableDataset

# The test has as many scenarios as this many failures of a design at the limit need.
EXPECTED_FAILURE_COUNT = 128
# The (design, scenario) pairs of one round. After each round, verification may stop.
ROUND_SIZE = 2**25


def verify_table_designs(dataset: TableDataset, designs: Designs) -> Designs:
    """Return the summaries of `dataset.in_bounds_indices`, with the violation of a failed test.

    Feasible designs are tested by Pareto rank, until the Pareto front holds only verified ones.
    """
    problem = dataset.encoder.problem
    if not (needs_verification(problem, SUMMARY_SCENARIO_COUNT) and designs.feasible.any()):
        return designs
    risk = max(1 - problem.constraint_probability, torch.finfo().eps)
    test = ChanceConstraintTest.from_problem(problem, EXPECTED_FAILURE_COUNT / risk)
    weights = torch.outer(torch.from_numpy(dataset.table.scenario_weights), test.weights).flatten()
    test, block_size = replace(test, weights=weights), max(1, BLOCK_SIZE // len(weights))

    designs = replace(designs, violation=designs.violation.clone())
    is_untested = designs.feasible
    while is_untested.any():
        ranks = _rank_feasible_designs(dataset, designs).where(is_untested, len(designs))
        if ranks.min() > 0:
            break
        count = min(int(is_untested.sum()), max(1, ROUND_SIZE // len(weights)))
        for indices in ranks.argsort(stable=True)[:count].split(block_size):
            results = dataset.compute_outcomes(dataset.in_bounds_indices[indices], test.scenarios)
            designs.violation[indices] = test.compute_violation(
                compute_scenario_violation(*results)
            )
            is_untested[indices] = False
    return designs


def _rank_feasible_designs(dataset: TableDataset, designs: Designs) -> Tensor:
    """Return Pareto ranks (N,). They are all 0 if a dominated design can be the best."""
    problem = dataset.encoder.problem
    if problem.uses_input_features or not are_monotonic(problem.objectives):
        return torch.zeros(len(designs), dtype=torch.long)
    outcomes = to_signed_outcomes(problem.get_objective_values(designs), problem.objectives)
    return compute_pareto_ranks(outcomes[:, None], designs.feasible[:, None])[:, 0].long()
