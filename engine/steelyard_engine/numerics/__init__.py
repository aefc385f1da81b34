"""Numerical primitives: normal integrals, sampling, kernels and linear algebra."""
