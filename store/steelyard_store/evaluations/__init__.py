"""Leasing evaluations to simulators, and recording their results."""
