import moocore
import numpy as np
import pytest
import torch
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting
from torch.testing import assert_close

from steelyard_engine.numerics.sampling import draw_normal_samples
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.robustness import (
    Measure,
    RobustnessConfig,
    analyze_robustness,
    select_top_percent,
)
from tests.engine.surrogate.problems import MAXIMIZE, MINIMIZE, evaluate_quadratics

NAN = torch.nan


def sample_table(design_count, scenario_count, objective_count, seed):
    """Return positive outcomes with ties, and unequal weights."""
    rng = np.random.default_rng(seed)
    outcomes = rng.integers(1, 12, (design_count, scenario_count, objective_count))
    weights = rng.integers(1, 4, scenario_count)
    return torch.tensor(outcomes).double(), torch.tensor(weights).double()


def analyze_equal_weights(outcomes, objectives=(MINIMIZE, MINIMIZE), violation=None, **options):
    outcomes = torch.as_tensor(outcomes, dtype=torch.float64)
    weights = torch.ones(outcomes.shape[1])
    return analyze_robustness(outcomes, violation, weights, objectives, RobustnessConfig(**options))


def test_coverage_and_proximity_match_analytic_solution():
    designs = torch.linspace(0, 1, 201).double()[:, None]
    scenarios = (torch.arange(200).double()[:, None] + 0.5) / 400
    analysis = analyze_equal_weights(evaluate_quadratics(designs[:, None], scenarios))
    assert_close(analysis.measures.coverage, 1 - (2 * designs[:, 0] - 1).abs(), atol=0.011, rtol=0)
    assert (analysis.measures.proximity > 1 - 1e-9).nonzero().tolist() == [[100]]
    assert analysis.origin.tolist() == [0, 0]
    assert not analysis.is_mostly_nondominated
    assert select_top_percent(analysis.rank_designs(Measure.PROXIMITY), 0.1).tolist() == [100]


@pytest.mark.parametrize("objective_count", [1, 2, 3, 5])
@pytest.mark.parametrize("seed", range(3))
def test_ranks_and_proximity_match_pymoo_and_definition(objective_count, seed):
    outcomes, weights = sample_table(25, 6, objective_count, seed)
    measures = analyze_robustness(outcomes, None, weights, [MINIMIZE] * objective_count).measures
    ranks, proximities = [], []
    for losses in outcomes.unbind(1):
        rank = torch.tensor(NonDominatedSorting().do(losses.numpy(), return_rank=True)[1]).double()
        ranks.append(rank)
        proximities.append((losses[rank == 0] / losses[:, None]).amax(-1).amin(-1))
    probabilities = weights / weights.sum()
    assert_close(measures.mean_rank, probabilities @ torch.stack(ranks))
    assert_close(measures.coverage, probabilities @ (torch.stack(ranks) == 0).double())
    assert_close(measures.proximity, probabilities @ torch.stack(proximities))


def test_risk_measures_are_reported_in_user_signs():
    outcomes = [[[1, 40], [2, 30], [3, 10], [6, 20]]]
    analysis = analyze_equal_weights(outcomes, [MINIMIZE, MAXIMIZE], risk_level=0.5)
    assert analysis.measures.mean_outcomes.tolist() == [[3, 25]]
    assert analysis.measures.worst_case.tolist() == [[6, 10]]
    assert analysis.measures.cvar.tolist() == [[4.5, 15]]
    assert analysis.compute_var_points(0).tolist() == [[2, 30]]
    assert analysis.reference_point.tolist() == [6.5, 7]
    assert analysis.measures.var_hypervolume.tolist() == [4.5 * 23]


@pytest.mark.parametrize("measure", Measure)
def test_ranking_is_invariant_to_signs_and_units(measure):
    outcomes, weights = sample_table(20, 7, 2, 1)
    outcomes += 0.1 * draw_normal_samples(2, 140, 0).view(20, 7, 2) - 3
    original = analyze_robustness(outcomes, None, weights, [MINIMIZE, MINIMIZE])
    rescaled_outcomes = outcomes * torch.tensor([-1e-3, 1e6])
    rescaled = analyze_robustness(rescaled_outcomes, None, weights, [MAXIMIZE, MINIMIZE])
    assert torch.equal(original.rank_designs(measure), rescaled.rank_designs(measure))
    assert_close(original.measures.proximity, rescaled.measures.proximity)


def test_origin_defaults_to_padded_ideal_point_and_accepts_overrides():
    outcomes = [[[10, -5]], [[20, 5]], [[15, 0]]]
    assert analyze_equal_weights(outcomes, [MAXIMIZE, MINIMIZE]).origin.tolist() == [21, -6]
    analysis = analyze_equal_weights(outcomes, [MAXIMIZE, MAXIMIZE], origin=(30.0, None))
    assert analysis.origin.tolist() == [30, 6]
    assert analysis.measures.proximity.tolist() == pytest.approx([0.5, 1, 2 / 3])
    with pytest.raises(ValueError, match="better than its best value, 20"):
        analyze_equal_weights(outcomes, [MAXIMIZE, MINIMIZE], origin=(18.0, None))
    with pytest.raises(ValueError, match="objective 2 must be better than its best value, -5"):
        analyze_equal_weights(outcomes, [MAXIMIZE, MINIMIZE], origin=(None, -4.0))


def test_target_objective_is_measured_by_distance():
    analysis = analyze_equal_weights([[[19], [23]], [[21], [21.5]]], [Objective(Goal.TARGET, 20)])
    assert analysis.measures.coverage.tolist() == [0.5, 1]
    assert analysis.measures.worst_case.tolist() == [[3], [1.5]]
    assert analysis.measures.mean_outcomes.tolist() == [[21], [21.25]]


def test_failed_and_infeasible_designs_are_excluded_from_fronts_and_ranked_last():
    outcomes = [
        [[1, 1], [NAN, 0]],
        [[2, 2], [2, 2]],
        [[0.5, 0.5], [3, 3]],
        [[NAN, NAN], [torch.inf, 1]],
    ]
    violation = torch.tensor([[0, 0], [0, 0], [1.0, 0], [0, 0]])
    analysis = analyze_equal_weights(outcomes, violation=violation)
    measures = analysis.measures
    assert measures.coverage.tolist() == [0.5, 0.5, 0, 0]
    assert measures.feasibility.tolist() == [0.5, 1, 0.5, 0]
    assert measures.mean_rank.tolist() == [1, 0.5, 1.5, 2]
    assert measures.proximity.tolist() == pytest.approx([0.5, 0.75, 1 / 3, 0])
    assert measures.mean_outcomes[0].tolist() == [1, 1]
    assert measures.cvar[3].isnan().all()
    assert not len(analysis.compute_var_points(0))
    assert all(analysis.rank_designs(measure)[[0, -1]].tolist() == [1, 3] for measure in Measure)


def test_analysis_of_only_failed_designs_has_zero_coverage():
    analysis = analyze_equal_weights([[[NAN, NAN]] * 2] * 3)
    assert analysis.measures.coverage.tolist() == [0, 0, 0]
    assert not analysis.chance_feasible.any()
    assert not analysis.is_mostly_nondominated


def test_dominance_breaks_proximity_ties():
    analysis = analyze_equal_weights([[[1, 3]], [[1, 2]]])
    assert analysis.measures.proximity.tolist() == [1, 1]
    assert analysis.rank_designs(Measure.PROXIMITY).tolist() == [1, 0]


def test_vector_measures_are_ranked_by_one_objective_or_by_dominance():
    analysis = analyze_equal_weights([[[3, 3]], [[1, 9]], [[2, 2]]])
    assert analysis.rank_designs(Measure.WORST_CASE, 1).tolist() == [2, 0, 1]
    assert analysis.rank_designs(Measure.CVAR).tolist() == [1, 2, 0]


def test_zero_weight_scenarios_are_ignored():
    outcomes = torch.tensor([[[1.0], [99.0]]]).double()
    analysis = analyze_robustness(outcomes, None, torch.tensor([2.0, 0]), [MINIMIZE])
    assert analysis.measures.worst_case == 1
    with pytest.raises(ValueError, match="1 designs and 0 such scenarios"):
        analyze_robustness(outcomes, None, torch.zeros(2), [MINIMIZE])


def test_many_objectives_are_flagged_as_mostly_nondominated():
    outcomes, weights = sample_table(50, 40, 20, 0)
    analysis = analyze_robustness(outcomes, None, weights, [MINIMIZE] * 20)
    assert analysis.is_mostly_nondominated
    assert analysis.measures.var_hypervolume.isfinite().all()
    assert (analysis.measures.var_hypervolume > 0).all()


def test_coverage_of_200_000_rows_matches_moocore():
    outcomes = draw_normal_samples(3, 200_000, 0).exp().view(100_000, 2, 3)
    analysis = analyze_equal_weights(outcomes, [MINIMIZE] * 3)
    front_sizes = [moocore.is_nondominated(losses.numpy()).sum() for losses in outcomes.unbind(1)]
    assert float(analysis.measures.coverage.sum()) == sum(front_sizes) / 2
