"""The link of a large sample: a tensor-product spline, whose cost per row does not grow with its basis."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
lazy from scipy import sparse

from adrstats._terms.kernel_basis import KernelBasis
from adrstats._terms.spline_grid import CellValues, SplineGrid
from adrstats._terms.spline_prior import PriorMatrices, SplinePrior
from adrstats._typing import Array, State


@dataclass(frozen=True, eq=False)
class SplineLink:
    name: ClassVar[str] = "spline"

    prior: SplinePrior
    coef: Array  #: (size, 1)
    edf: Array

    @property
    def grid(self) -> SplineGrid:
        return self.prior.matrices.grid

    @property
    def log_penalty(self) -> Array:
        return self.prior.log_penalty

    @property
    def prior_coef(self) -> Array:
        """(size,): the kernel smooth's part of the coefficients."""
        return self.coef[:, 0] - self.prior.split_coefficients(self.coef[:, 0])[1]

    @property
    def width(self) -> int:
        return len(self.grid.cell_offsets)

    def evaluate_cells(self, cells: CellValues, has_slopes: bool = True) -> tuple[Array, Array]:
        """Return the value, (n,), and the gradient in h, (ℓ, n), contracting one axis at a time."""
        value = self.coef[:, 0].take(self.grid.cell_offsets[:, None] + cells.corners)
        gradients: list[Array] = []
        for values, slopes in zip(cells.values, cells.slopes, strict=True):
            value = value.reshape(4, -1, len(cells.corners))
            gradients = [np.einsum("abn,an->bn", each.reshape(value.shape), values) for each in gradients]
            gradients += [np.einsum("abn,an->bn", value, slopes)] if has_slopes else []
            value = np.einsum("abn,an->bn", value, values)
        return value[0], self.grid.axes.T @ np.vstack(gradients) if has_slopes else value[:0]

    def compute_terms(self, h: Array) -> Array:
        return (
            self.evaluate_cells(self.grid.locate_rows(h), False)[0][None, None]
            if h.size
            else np.zeros((1, 1, 0))
        )

    def compute_slopes(self, h: Array) -> Array:
        return self.evaluate_cells(self.grid.locate_rows(h))[1][None]

    def compute_basis(self, h: Array, excess: Array | None) -> tuple[Any, Array]:
        cells = self.grid.locate_rows(h)
        rows, pointers = (
            (cells.corners[:, None] + self.grid.cell_offsets).ravel(),
            self.width * np.arange(h.shape[1] + 1),
        )
        return sparse.csc_array(
            (cells.products.T.ravel(), rows, pointers), (self.grid.size, h.shape[1])
        ), self.evaluate_cells(cells)[1][None]

    def compute_penalty(self) -> Any:
        """Return the sparse penalty on the departure from `prior_coef`."""
        return self.prior.precision

    def describe_basis(self) -> str:
        shape = " × ".join(map(str, self.grid.shape))
        return f"tensor-product spline, {self.edf.sum():.0f} effective df of {shape}"

    def to_state(self) -> State:
        grid, kernel = self.grid, self.prior.matrices.kernel
        return {
            "axes": grid.axes,
            "origin": grid.origin,
            "low": grid.low,
            "step": grid.step,
            "shape": list(grid.shape),
            "kernel": kernel.kernel,
            "metric": kernel.metric,
            "centers": kernel.centers,
            "coef": self.coef,
            "log_penalty": self.log_penalty,
            "edf": self.edf,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        grid = SplineGrid(state["axes"], state["origin"], state["low"], state["step"], tuple(state["shape"]))
        matrices = PriorMatrices(grid, KernelBasis(state["kernel"], state["metric"], state["centers"]))
        return cls(SplinePrior(matrices, state["log_penalty"]), state["coef"], state["edf"])
