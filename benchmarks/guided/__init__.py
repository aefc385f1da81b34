"""Benchmark of utility-guided runs of a slow simulator, against two BoTorch baselines."""
