"""Adaptive dimension reduction for regression."""

from adrstats import datasets
from adrstats._api.anova import anova
from adrstats._api.compare import compare
from adrstats._api.fit import fit
from adrstats._api.load import load
from adrstats._classical import ClassicalResults, classical
from adrstats._errors import ADRError, ADRWarning, DataError, FormulaError, StorageError, Unavailable
from adrstats._families.quantile import Quantile
from adrstats._index_maps.custom import Index
from adrstats._report import Summary
from adrstats._results.bootstrap import Bootstrap
from adrstats._results.prediction import Prediction
from adrstats._results.results import Results
from adrstats._results.validation import Validation
from adrstats._selection.links import Holder, Smooth
from adrstats._selection.rules import CrossValidation, SequentialTest, Threshold

__version__ = "0.2.0"
__all__ = [
    "ADRError",
    "ADRWarning",
    "Bootstrap",
    "ClassicalResults",
    "CrossValidation",
    "DataError",
    "FormulaError",
    "Holder",
    "Index",
    "Prediction",
    "Quantile",
    "Results",
    "SequentialTest",
    "Smooth",
    "StorageError",
    "Summary",
    "Threshold",
    "Unavailable",
    "Validation",
    "anova",
    "classical",
    "compare",
    "datasets",
    "fit",
    "load",
]
