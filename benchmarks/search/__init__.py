"""Preference-guided search of a design space. See docs/benchmarks/search.md."""
