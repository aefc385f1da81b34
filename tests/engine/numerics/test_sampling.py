import torch
from scipy import stats

from steelyard_engine.numerics.sampling import (
    create_generator,
    create_rng,
    draw_normal_samples,
    draw_sobol_samples,
)


def test_generator_depends_only_on_seed_and_labels():
    keys = [(1, "a"), (1, "a"), (2, "a"), (1, "b"), (1, "a", 0)]
    samples = [torch.rand(1, generator=create_generator(*key)).item() for key in keys]
    assert samples[0] == samples[1]
    assert len(set(samples)) == 4


def test_rng_accepts_negative_seeds_and_separates_streams():
    samples = [create_rng(*key).random() for key in [(-1, 1), (-1, 1), (1, 1), (-1, 2)]]
    assert samples[0] == samples[1]
    assert len(set(samples)) == 3


def test_sobol_samples_are_stratified_in_each_dimension():
    strata = (draw_sobol_samples(3, 64, seed=5) * 64).long()
    assert strata.sort(0).values.T.tolist() == [list(range(64))] * 3


def test_normal_samples_have_low_discrepancy_and_uncorrelated_columns():
    samples = draw_normal_samples(3, 1024, seed=0)
    # Independent samples would have a Kolmogorov-Smirnov statistic of about 0.03.
    assert stats.kstest(samples.numpy(), "norm").statistic.max() < 0.002
    torch.testing.assert_close(samples.T.cov(), torch.eye(3).double(), atol=0.02, rtol=0)
