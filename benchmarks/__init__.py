"""Side-by-side comparisons with other tools. See docs/benchmarks/README.md."""
