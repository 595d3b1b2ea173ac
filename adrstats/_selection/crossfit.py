"""Refits on folds, and their predictions for the rows that they did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from adrstats._data.folds import split_folds
from adrstats._data.sample import Sample
from adrstats._families.base import Family
from adrstats._parallel import TaskRunner
from adrstats._solvers.model import Model, Path
from adrstats._typing import Array

# From this many cells of predictors, a fold's fit spends its time in NumPy, where threads run side by side.
MIN_THREADED_CELLS = 10_000


def compute_held_out_risks(family: Family, sample: Sample, eta: Array, is_held_out: Array) -> Array:
    """Return the risk of the held-out rows, given a fold's linear predictor at all the rows.

    Where the loss couples the rows, they are judged among all of them, as by Verweij and van Houwelingen
    (1993).
    """
    if family.is_coupled:
        return family.compute_risk(sample, eta)[is_held_out]
    return family.compute_risk(sample.take_rows(is_held_out), eta[is_held_out])


def run_folds[T](
    label: str, function: Callable[[Sample], T], sample: Sample, labels: Array, runner: TaskRunner
) -> list[T]:
    """Return a function of each fold's training rows."""
    tasks = [(training,) for training, _ in split_folds(sample, labels)]
    return runner.run_tasks(label, function, tasks, threaded=sample.x.size >= MIN_THREADED_CELLS)


@dataclass(frozen=True, eq=False)
class CrossFit:
    """A path for each fold, fitted without the rows that have its label."""

    sample: Sample
    labels: Array
    paths: Sequence[Path]
    _etas: dict[Model, Array] = field(default_factory=dict, repr=False)

    @cached_property
    def masks(self) -> list[Array]:
        """For each fold, its held-out rows."""
        return [self.labels == fold for fold in range(len(self.paths))]

    @cached_property
    def held_out(self) -> Sample:
        """The rows that some fold holds out."""
        return self.sample if self.labels.min() >= 0 else self.sample.take_rows(self.labels >= 0)

    def get_models(self, dim: int | None) -> list[Model]:
        """Return each fold's fit at this ℓ, or at the one that it chose."""
        return [path.best if dim is None else path.get_model(dim) for path in self.paths]

    def predict_eta(self, model: Model) -> Array:
        """Return a fold's linear predictor at all the rows."""
        if model not in self._etas:
            self._etas[model] = model.predict_eta(self.sample)
        return self._etas[model]

    def join_folds(self, parts: Sequence[Array]) -> Array:
        """Return values for `held_out`, given those for each fold's rows."""
        values = np.zeros((len(self.labels), *parts[0].shape[1:]))
        for mask, part in zip(self.masks, parts, strict=True):
            values[mask] = part
        return values[self.labels >= 0]

    def compute_risks(self, dim: int | None) -> Array:
        """Return the risk of each row of `held_out`."""
        pairs = zip(self.get_models(dim), self.masks, strict=True)
        return self.join_folds(
            [
                compute_held_out_risks(model.family, self.sample, self.predict_eta(model), mask)
                for model, mask in pairs
            ]
        )

    def predict_means(self, dim: int | None) -> Array:
        """Return the predicted mean of each row of `held_out`."""
        pairs = zip(self.get_models(dim), self.masks, strict=True)
        return self.join_folds(
            [model.family.compute_mean(self.predict_eta(model)[mask]) for model, mask in pairs]
        )
