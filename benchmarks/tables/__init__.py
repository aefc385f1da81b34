"""The answers and CPU time needed to choose from a table, compared with BoTorch."""
