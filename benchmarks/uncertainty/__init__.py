"""Benchmark of slow simulators under uncertain conditions: sample efficiency and CPU time."""
