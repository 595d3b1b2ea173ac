"""Summaries of results: tables are DataFrames, and one printer renders them."""

from adrstats._formula import format_names
from adrstats._report.printer import Facts, Notes, Section, Summary, Table

__all__ = ["Facts", "Notes", "Section", "Summary", "Table", "format_names"]
