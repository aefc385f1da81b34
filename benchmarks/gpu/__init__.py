"""The time of each batched step on a GPU and on the CPU. See docs/benchmarks/gpu.md."""
