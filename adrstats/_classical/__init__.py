"""Classical methods of sufficient dimension reduction, behind the same formulas as `fit`."""

from adrstats._classical.api import classical
from adrstats._classical.results import ClassicalResults

__all__ = ["ClassicalResults", "classical"]
