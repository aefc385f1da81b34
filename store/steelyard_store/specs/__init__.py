"""Validating a spec, compiling its formulas, and binding it to a table."""
