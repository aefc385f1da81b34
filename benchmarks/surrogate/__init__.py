"""Benchmark of the surrogate: interval coverage, prediction error and runs to a hypervolume."""
