import torch

from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.optimization.variation import VariationConfig, generate_offspring
from steelyard_engine.space import Space, Variable


def test_rank_selection_matches_its_distribution_in_each_subproblem():
    space = Space((Variable(0, 7),))
    population, elite_indices = torch.arange(8.0).double()[:, None], torch.arange(8).view(2, 4)
    _, parents = generate_offspring(space, population, elite_indices, 10_000, create_rng(0))
    frequencies = parents[:, 0].long().bincount().view(2, 4) / 10_000
    # The rank is floor(4 U⁴) for a uniform U.
    expected = (torch.linspace(0, 1, 5) ** 0.25).diff().expand(2, -1)
    torch.testing.assert_close(frequencies, expected, atol=0.015, rtol=0)


def test_converged_population_still_produces_new_levels():
    space = Space((Variable(0, 100, step=1),) * 3)
    population = torch.full((1, 3), 50.0).double()
    offspring, _ = generate_offspring(space, population, torch.tensor([[0]]), 1000, create_rng(0))
    assert (offspring != population).any(1).double().mean() > 0.99


def test_differential_mutation_follows_the_population_direction():
    space = Space((Variable(0, 1),) * 2)
    population = torch.linspace(0.45, 0.55, 50).double()[:, None].repeat(1, 2)
    config = VariationConfig(operator_probabilities=(1, 0, 0), differential_crossover_rates=(1,))
    offspring, _ = generate_offspring(
        space, population, torch.arange(50)[None], 1000, create_rng(0), config
    )
    on_diagonal = offspring[offspring[:, 0] == offspring[:, 1]]
    assert len(on_diagonal) > 950
    assert on_diagonal.min() < 0.4
