"""Increasing piecewise linear transformations of single predictors, with knots at their quantiles."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from adrstats._typing import Array

# Knots are a quarter of a normal score apart, so that the interpolation error of a logarithm is below 0.01.
KNOT_SCORES = np.linspace(-3.0, 3.0, 25)
# The last segment's slope rests on a few rows, so a function continues along its chord over this share of the
# range.
_CHORD_SHARE = 0.25


class Segments(NamedTuple):
    """Where values fall among the knots. Each array has the shape (q, n)."""

    left: Array  #: the flat position of the knot that begins the line
    right: Array  #: and of the knot that ends it
    share: Array  #: how far along the line; outside [0, 1] beyond the data

    def interpolate_values(self, at_knots: Array) -> Array:
        """Return values at the flattened knots (..., knots) interpolated to (..., q, n)."""
        start = at_knots.take(self.left, axis=-1)
        return start + self.share * (at_knots.take(self.right, axis=-1) - start)

    def bin_values(self, values: Array, size: int) -> Array:
        """Return the transpose of `interpolate_values`: each value (q × n) shared between its two knots."""
        upper = (values * self.share).ravel()
        return np.bincount(self.left.ravel(), values.ravel() - upper, size) + np.bincount(
            self.right.ravel(), upper, size
        )


@dataclass(frozen=True, eq=False)
class Knots:
    columns: Array  #: (q,), the predictors with more than two values
    values: Array  #: (q, 25), rising; the last repeats where there are too few

    @cached_property
    def _lines(self) -> list[tuple[Array, Array]]:
        """Each predictor's distinct knots, and the end knots of each segment, the outer two included."""
        lines = []
        for j, padded in enumerate(self.values):
            knots = padded[: padded.argmax() + 1]
            last, chord = len(knots) - 1, _CHORD_SHARE * np.ptp(knots)
            left = np.r_[0, :last, np.sum(knots <= knots[-1] - chord) - 1]
            right = np.r_[np.sum(knots < knots[0] + chord), 1 : last + 1, last]
            lines.append((knots, np.array([left, right]) + j * len(padded)))
        return lines

    def locate_rows(self, x: Array) -> Segments:
        values, ends = x.T[self.columns], np.empty((2, len(self.columns), len(x)), int)
        for j, (knots, lines) in enumerate(self._lines):
            ends[:, j] = lines.take(knots.searchsorted(values[j]), axis=1)
        start, end = self.values.take(ends)
        return Segments(ends[0], ends[1], (values - start) / (end - start))

    def compute_masses(self, x: Array) -> Array:
        """Return the share of the rows at each knot, (q, 25)."""
        segments = self.locate_rows(x)
        segments = segments._replace(share=np.clip(segments.share, 0, 1))
        return segments.bin_values(np.full(segments.share.shape, 1 / len(x)), self.values.size).reshape(
            self.values.shape
        )


def create_knots(x: Array) -> Knots:
    """Return knots at the quantiles of normal scores. Each averages three rows, so none reveals a row."""
    ordered = np.sort(x.T, axis=1)
    levels = np.concatenate([[0.0], ndtr(KNOT_SCORES[1:-1]), [1.0]])
    positions = 1 + np.rint(levels * max(len(x) - 3, 0)).astype(int)
    means = ordered[:, np.minimum(positions + np.array([[-1], [0], [1]]), len(x) - 1)].mean(axis=1).round(9)
    is_transformed = np.count_nonzero(np.diff(ordered, axis=1) > 1e-9, axis=1) > 1
    found = {j: knots for j in np.flatnonzero(is_transformed) if len(knots := np.unique(means[j])) > 2}
    values = np.array(
        [np.append(knots, np.full(len(levels) - len(knots), knots[-1])) for knots in found.values()]
    )
    return Knots(np.array(list(found), int), values.reshape(len(found), len(levels)))
