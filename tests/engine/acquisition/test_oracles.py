"""Each registered acquisition function against a brute-force evaluation of its definition.

The oracles read an equivalent GPyTorch model. All variables and conditions have the range [0, 1],
so points equal their features.
"""

from dataclasses import replace
from functools import cache, partial

import moocore
import pytest
import torch
from torch.testing import assert_close

from benchmarks.uncertainty.baselines import build_equivalent_gp, remove_warps
from steelyard_engine.acquisition.context import AcquisitionContext, CandidateConfig
from steelyard_engine.acquisition.proximity import ProximityConfig, compute_explained_variance
from steelyard_engine.acquisition.qlognehvi import QLogNEHVIConfig
from steelyard_engine.acquisition.registry import ACQUISITIONS, load_acquisition
from steelyard_engine.acquisition.selection import compute_scenario_variance_reduction
from steelyard_engine.distributions import Triangular
from steelyard_engine.numerics.sampling import draw_normal_samples
from steelyard_engine.surrogate import fit_surrogate
from steelyard_engine.surrogate.features import Features
from tests.engine.surrogate.problems import MINIMIZE, UNIT_VARIABLE, make_problem, run_study

pytestmark = pytest.mark.filterwarnings("ignore::botorch.exceptions.BotorchWarning")

REFERENCE_VALUE = 6.0
CONSTRAINT_LIMIT = 2.0


def simulate(inputs, conditions):
    angle = 3 * inputs[..., :1] + conditions.sum(-1, keepdim=True) + torch.tensor([0.0, 2.5])
    return 3 + angle.cos() * (1 + inputs[..., 1:] / 2)


def constrain_first_output(_inputs, _conditions, outputs):
    return outputs, (outputs[..., 0] - CONSTRAINT_LIMIT).clamp(min=0)


@cache
def make_context(objective_count=2, is_uncertain=True, outcome_function=None):
    problem = make_problem(
        [UNIT_VARIABLE] * 2,
        [Triangular(0, 0.3, 1)] if is_uncertain else [],
        [MINIMIZE] * objective_count,
        reference_point=(REFERENCE_VALUE,) * objective_count,
        outcome_function=outcome_function,
    )
    runs = run_study(problem, simulate, 12 if is_uncertain else 7)
    runs = replace(runs, outputs=runs.outputs[:, :objective_count])
    config = CandidateConfig(
        scenario_count=4,
        space_filling_design_count=12,
        recent_design_count=2,
        evolved_design_count=4,
    )
    surrogate = remove_warps(fit_surrogate(problem, runs))
    return AcquisitionContext(surrogate, runs.inputs, seed=0, config=config)


def create_function(name, context, **options):
    return load_acquisition(name, context.problem)(context, **options)


def build_models(context, extra_point=None):
    """Return GPyTorch's model of each output. An `extra_point` leaves only covariances valid."""
    points, outputs = context.surrogate.runs.points, context.surrogate.runs.outputs
    if extra_point is not None:
        points, outputs = torch.cat([points, extra_point[None]]), torch.cat([outputs, outputs[:1]])
    features, models = Features(*points.tensor_split([2], -1)), []
    for output_model, targets in zip(context.surrogate.output_models, outputs.T, strict=True):
        models.append(build_equivalent_gp(output_model.gp, features, targets))
    return models


@torch.no_grad()
def predict_normal(models, points):
    """Return the means (p, ..., T) and covariances (p, ..., T, T) at `points` (..., T, d + r)."""
    normals = [model.posterior(points).distribution for model in models]
    return (
        torch.stack([normal.mean for normal in normals]),
        torch.stack([normal.covariance_matrix for normal in normals]),
    )


def draw_joint_samples(context, points, sample_count):
    """Return joint samples (sample_count, T, p) at `points` (T, d + r)."""
    mean, covariance = predict_normal(build_models(context), points)
    eigenvalues, eigenvectors = torch.linalg.eigh(covariance)
    normals = draw_normal_samples(mean.numel(), sample_count, seed=1).T.reshape(*mean.shape, -1)
    deviations = eigenvectors @ (eigenvalues.clamp(min=0).sqrt()[..., None] * normals)
    return (mean[..., None] + deviations).permute(2, 1, 0)


def expand_grid(designs, scenarios):
    """Return the points (N, S, d + r) of all pairs."""
    return torch.stack([torch.cat([designs, u.expand(len(designs), -1)], -1) for u in scenarios], 1)


def integrate_ehvi(mean, std, front):
    """Integrate P(Y ≤ z) over the z that `front` (P, m) does not dominate. Moments are (m, N)."""
    edges = [
        torch.cat([torch.linspace(-2, REFERENCE_VALUE, 800), values]).sort().values
        for values in front.clamp(max=REFERENCE_VALUE).T
    ]
    centers = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
    masses = [
        torch.special.ndtr((center - m[:, None]) / s[:, None]) * edge.diff()
        for center, edge, m, s in zip(centers, edges, mean, std, strict=True)
    ]
    exceeds = [
        (center >= values[:, None]).double()
        for center, values in zip(centers, front.T, strict=True)
    ]
    if len(edges) == 1:
        return masses[0] @ (exceeds[0].sum(0) == 0).double()
    is_nondominated = (exceeds[0].T @ exceeds[1] == 0).double()
    return (masses[0] @ is_nondominated * masses[1]).sum(-1)


def compute_proximity(outcomes):
    """Return ρ (..., N) of positive, minimized `outcomes` (..., N, m), with the origin at zero."""
    return (outcomes[..., None, :, :] / outcomes[..., None, :]).amax(-1).amin(-1)


def evaluate_mean_ehvi(name, objective_count=2, is_uncertain=True):
    context = make_context(objective_count, is_uncertain)
    designs, (scenarios, weights) = context.candidate_designs, context.scenarios
    models = build_models(context)
    mean, covariance = predict_normal(models, expand_grid(designs, scenarios))
    known_mean, _ = predict_normal(models, expand_grid(context.known_designs, scenarios))
    std = (covariance @ weights @ weights).sqrt()
    expected = integrate_ehvi(mean @ weights, std, (known_mean @ weights).T)
    return create_function(name, context)(designs), expected


def evaluate_profile_ehvi(name, beta=0.0, aggregation=None):
    context = make_context()
    designs = context.candidate_designs
    scenarios, weights = (
        context.scenarios if aggregation == "mean" else context.space_filling_scenarios
    )
    mean, covariance = predict_normal(build_models(context), expand_grid(designs, scenarios))
    moments = zip(mean.unbind(-1), covariance.diagonal(0, -2, -1).sqrt().unbind(-1), strict=True)
    expected = torch.stack([integrate_ehvi(m, s, (m + beta * s).T) for m, s in moments], -1)
    if aggregation == "density":
        density = torch.minimum(scenarios[:, 0] / 0.3, (1 - scenarios[:, 0]) / 0.7)
        expected *= density / density.sum()
    elif aggregation == "mean":
        expected = expected @ weights
    return create_function(name, context)(designs), expected


def evaluate_front_variance(name, outcome_function=None):
    """Refit GPyTorch's model with each run added, and measure the variance that is removed."""
    context = make_context(outcome_function=outcome_function)
    function = create_function(name, context)
    targets, runs = function.targets, function.initial_points[::80]
    members, borderline, rivals = targets.points.chunk(3)
    triples = torch.stack([members, borderline, rivals], 1)

    def compute_variances(extra_point):
        models = build_models(context, extra_point)
        _, covariance = predict_normal(models, triples)
        member_variance = (covariance[..., 0, 0].sum(1) / targets.objective_scales**2).sum()
        contrast = torch.tensor([0.0, 1.0, -1.0]).double()
        lead_variance = (covariance @ contrast @ contrast).gather(
            0, targets.deciding_objectives[None]
        )
        return member_variance, lead_variance[0], covariance[0, :, 1, 1]

    before, expected = compute_variances(None), []
    margin = (
        context.surrogate.predict_joint(borderline[:, :2], borderline[:, 2:], 0).mean
        - CONSTRAINT_LIMIT
    ).abs()
    is_near_limit = (margin < before[2].sqrt()) & (outcome_function is not None)
    assert is_near_limit.any() == (outcome_function is not None)
    for run in runs:
        pairs = zip(compute_variances(run), before, strict=True)
        member, lead, constraint = (1 - after / prior for after, prior in pairs)
        expected.append(member + lead.mean() + (constraint * is_near_limit).mean())
    return function(runs), torch.stack(expected)


def evaluate_proximity(name):
    """Regress ρ(x*, u*) on each design's outputs by least squares."""
    context = make_context()
    function = create_function(name, context, config=ProximityConfig(lookahead_sample_count=8192))
    designs, (design_index, scenario_index) = context.candidate_designs, function.target
    points = expand_grid(designs, context.scenarios.values)[:, scenario_index]
    samples = draw_joint_samples(context, points, 4096)
    proximity = compute_proximity(samples)[:, design_index, None]
    regressors = (samples - samples.mean(0)).transpose(0, 1)
    solution = torch.linalg.lstsq(regressors, proximity.expand(len(designs), -1, -1)).solution
    return function(designs)[:, 0], (regressors @ solution).var((1, 2))


def evaluate_utility(name):
    context = make_context()
    context = replace(context, known_designs=context.known_designs[:2])
    function, designs = create_function(name, context), context.space_filling_designs
    scenarios, weights = context.scenarios

    def compute_values(outcomes):
        return weights @ function.utilities[0].evaluate_scenarios(outcomes, weights)

    known_mean, _ = predict_normal(
        build_models(context), expand_grid(context.known_designs, scenarios)
    )
    incumbents = compute_values(known_mean.movedim(0, -1)).amax(0)
    samples = draw_joint_samples(context, expand_grid(designs, scenarios).flatten(0, 1), 256)
    values = compute_values(samples.unflatten(1, (len(designs), -1)))
    return function(designs), (values - incumbents).clamp(min=0).mean((0, 2))


def evaluate_noisy_ehvi(name, objective_count=2):
    context = make_context(objective_count, is_uncertain=False)
    designs, known_count = context.space_filling_designs, len(context.known_designs)
    samples = draw_joint_samples(context, torch.cat([context.known_designs, designs]), 512)
    hypervolume = moocore.Hypervolume(ref=[REFERENCE_VALUE] * objective_count)
    known_rows = list(range(known_count))
    improvements = [
        [
            hypervolume(sample[[*known_rows, row]]) - hypervolume(sample[known_rows])
            for row in range(known_count, len(sample))
        ]
        for sample in samples.numpy()
    ]
    function = create_function(name, context, config=QLogNEHVIConfig(sample_count=512))
    return function(designs), torch.tensor(improvements).double().mean(0)


# Each oracle returns the actual and the expected scores. Its tolerance is relative to the maximum.
ORACLES = {
    "ei": [(partial(evaluate_mean_ehvi, objective_count=1, is_uncertain=False), 0.005)],
    "ehvi": [(partial(evaluate_mean_ehvi, is_uncertain=False), 0.005)],
    "mean_ehvi": [(evaluate_mean_ehvi, 0.005)],
    "profile_ehvi": [(evaluate_profile_ehvi, 0.005)],
    "profile_ehvi_beta": [(partial(evaluate_profile_ehvi, beta=2.0), 0.005)],
    "profile_ehvi_weighted": [(partial(evaluate_profile_ehvi, aggregation="density"), 0.005)],
    "profile_ehvi_integrated": [(partial(evaluate_profile_ehvi, aggregation="mean"), 0.005)],
    "proximity": [(evaluate_proximity, 0.08)],
    "front_variance": [
        (evaluate_front_variance, 1e-4),
        (partial(evaluate_front_variance, outcome_function=constrain_first_output), 1e-4),
    ],
    "utility": [(evaluate_utility, 0.1)],
    "qlognehvi": [
        (evaluate_noisy_ehvi, 0.12),
        (partial(evaluate_noisy_ehvi, objective_count=1), 0.05),
    ],
}


@pytest.mark.parametrize("name", ACQUISITIONS)
@torch.no_grad()
def test_scores_match_brute_force(name):
    for evaluate, relative_tolerance in ORACLES[name]:
        actual, expected = evaluate(name)
        tolerance = relative_tolerance * float(expected.max())
        assert expected.max() - expected.min() > 4 * tolerance, "A constant score would match."
        assert_close(actual, expected, atol=tolerance, rtol=0)


def test_proximity_target_maximizes_upper_bound_then_variance():
    context = make_context()
    designs, (scenarios, weights) = context.candidate_designs, context.scenarios
    samples = torch.cat(
        list(context.surrogate.sample_outputs(designs, scenarios, 16, context.seed))
    )
    proximity = compute_proximity(samples.transpose(1, 2))
    mean_proximity = weights @ proximity
    design_index = (mean_proximity.mean(0) + 2 * mean_proximity.std(0)).argmax()
    scenario_index = proximity[..., design_index].var(0).argmax()
    assert create_function("proximity", context).target == (design_index, scenario_index)


def test_front_targets_are_front_members_and_borderline_designs():
    context = make_context()
    designs, (scenarios, _) = context.candidate_designs, context.scenarios
    surrogate, targets = context.surrogate, create_function("front_variance", context).targets
    samples = torch.cat(list(surrogate.sample_outputs(designs, scenarios, 3, context.seed)))
    outcomes = torch.cat([surrogate.predict_mean(designs, scenarios)[None], samples]).transpose(
        1, 2
    )
    member_rows, borderline_rows, _ = targets.design_indices.chunk(3)
    member_columns, borderline_columns, _ = (
        (targets.points[:, 2:] == scenarios.T).nonzero()[:, 1].chunk(3)
    )
    on_sampled_front = (compute_proximity(outcomes[1:]) == 1).any(0)
    assert not on_sampled_front.all()
    assert on_sampled_front[member_columns, member_rows].all()
    on_front = compute_proximity(outcomes[:, :, : len(context.space_filling_designs)]) == 1
    assert (on_front[1:] != on_front[0]).any(0)[borderline_columns, borderline_rows].all()


def test_scenario_variance_reduction_matches_refitting():
    context = make_context()
    design, (scenarios, weights) = context.space_filling_designs[:1], context.scenarios
    [points] = expand_grid(design, scenarios)
    before, *after = (
        predict_normal(build_models(context, extra_point), points)[1] @ weights @ weights
        for extra_point in (None, *points)
    )
    expected = (1 - torch.stack(after) / before).sum(-1)
    assert_close(compute_scenario_variance_reduction(context, design), expected, atol=1e-5, rtol=0)


def test_explained_variance_matches_gaussian_conditioning():
    normals = draw_normal_samples(3, 4096, 0)
    values = 2 * normals[:, 0] + normals[:, 1]
    actual = compute_explained_variance(values, normals.T[..., None], torch.ones(1))
    assert actual.tolist() == pytest.approx([2, 0.5, 0], abs=0.02)
