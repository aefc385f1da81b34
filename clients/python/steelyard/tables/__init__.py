"""Read a table of designs from a CSV, TSV or xlsx file, or from a pandas DataFrame."""

from steelyard.tables.dataframes import DataFrame
from steelyard.tables.reader import read_table
from steelyard.tables.table import Column, Table

__all__ = ["Column", "DataFrame", "Table", "read_table"]
