"""Weighted least squares for a sum of blocks, each in the ball, by backfitting.

Solving for all blocks at once would fill the solver's sparse factors. The problem is convex and no constraint
joins two blocks, so solving for each in turn reaches the same optimum.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import lsqr

from adrstats._solvers.holder.constraints import BlockSolution, ConstraintBlock
from adrstats._terms.holder_link import Ball
from adrstats._typing import Array

# Sweeps number about 5. They stop at a gain in mean square below this share of slack², plus rounding.
_MAX_SWEEPS, _TOLERANCE, _ROUNDING = 300, 0.1, 1e-9
# The joint shift between sweeps need not be exact: this many iterations of LSQR.
_LSQR_ITERATIONS = 30


class ProgramSolution(NamedTuple):
    values: Array  #: blocks × n, at the rows
    linear: Array  #: the coefficients of z
    gradient: Array  #: of the least sum of squares in the points, blocks × k × n
    pairs: list[Array]  #: for each block, the pairs of rows whose constraints nearly bind
    #: The dimension of the optimum's face: Stein's unbiased estimate of its degrees of freedom.
    df: int
    is_solved: bool


class QuadraticProgram:
    """The constraints at points u (blocks × k × n), for any targets and weights. z holds the linear terms."""

    def __init__(self, u: Array, z: Array, ball: Ball, slack: float, pairs: Sequence[Array] = ()) -> None:
        self.z, self.slack = z, slack
        self.blocks = [ConstraintBlock(points, z, ball, rows) for points, rows in zip_longest(u, pairs)]

    def solve_program(self, target: Array, weights: Array, start: Array) -> ProgramSolution:
        """The optimum, from any values (blocks × n) to start at."""

        def sweep_blocks(values: Array) -> tuple[list[BlockSolution], Array, float]:
            """Each block in turn, then the residuals and their mean square. Every result is in the ball."""
            parts, rest = [], target - values.sum(axis=0)
            for block, old in zip(self.blocks, values, strict=True):
                parts.append(block.solve_block(rest + old, weights, self.slack))
                rest = rest + old - parts[-1].values
            rest = rest - self.z @ parts[-1].linear
            return parts, rest, float(weights @ rest**2 / weights.sum())

        (parts, residuals, loss), is_converged, length = sweep_blocks(start), len(start) == 1, 1.0
        for _ in range(0 if is_converged else _MAX_SWEEPS):
            values = np.array([part.values for part in parts])
            trial = sweep_blocks(values + length * self._compute_shifts(parts, residuals, weights))
            failed = trial[2] > loss
            trial, length = (sweep_blocks(values), length / 2) if failed else (trial, min(2 * length, 1.0))
            gain, (parts, residuals, loss) = loss - trial[2], trial
            if is_converged := gain <= _TOLERANCE * self.slack**2 + _ROUNDING:
                break
        free = [len(np.unique(part.groups[part.groups >= 0])) for part in parts]
        return ProgramSolution(
            np.array([part.values for part in parts]),
            parts[-1].linear,
            np.array([part.gradient for part in parts]),
            [part.pairs for part in parts],
            # A constant may pass from one block to another.
            max(sum(free) - (len(parts) - 1), 0) + self.z.shape[1],
            is_converged and all(part.is_solved for part in parts),
        )

    def _compute_shifts(self, parts: Sequence[BlockSolution], residuals: Array, weights: Array) -> Array:
        """The shifts of all the tied groups at once that fit the residuals best, as blocks × n.

        It leads to the optimum if the same constraints bind there. Sweeps alone converge slowly when blocks
        correlate.
        """
        root, indicators = np.sqrt(weights / weights.sum()), []
        for part in parts:
            rows = np.flatnonzero(part.groups >= 0)
            groups = part.groups[rows]
            sizes = np.sqrt(np.bincount(groups, root[rows] ** 2, 1))
            indicators.append(sparse.csr_array((1 / sizes[groups], (rows, groups)), (len(root), len(sizes))))
        design = sparse.diags_array(root) @ sparse.hstack(
            [*indicators, sparse.csr_array(self.z)], format="csr"
        )
        shifts = lsqr(design, root * residuals, iter_lim=_LSQR_ITERATIONS)[0]
        own = np.split(shifts, np.cumsum([indicator.shape[1] for indicator in indicators]))
        return np.array([indicator @ shift for indicator, shift in zip(indicators, own, strict=False)])
