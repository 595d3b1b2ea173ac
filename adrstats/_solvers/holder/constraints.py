"""Weighted least squares over the ball at given points: a quadratic program, with constraint generation.

    minimise    Σ_i w_i (t_i - v(u_i) - z_i'c)²
    subject to  v(u) - v(u') <= C |u - u'|^beta for all pairs of points, and |v| <= bound.

Of the n² constraints about n hold with equality. The solver sees a working set, grown until none is violated.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy import clarabel
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from adrstats._errors import ADRError
from adrstats._progress import report_iteration
from adrstats._terms.holder_link import Ball
from adrstats._typing import Array

# Points that agree to this many decimals are one: their constraints would leave the solver no interior.
_DECIMALS = 10
# A round adds, for each point, this many of its tightest constraints upwards and as many downwards.
_ADDED_COUNT = 2
# A constraint is worth adding, or carrying to the next solve, when it uses this share of its modulus.
_ACTIVE_SHARE = 0.9
# Rounds number about 5 from a cold start and 2 from a warm one. This many means that the solver has failed.
_MAX_ROUNDS = 60


class BlockSolution(NamedTuple):
    values: Array  #: v at the rows
    linear: Array  #: c
    gradient: Array  #: of the least sum of squares in the rows' points, k × n
    #: For each row, the group that binding constraints tie it to, or -1 if they tie it to the bound.
    groups: Array
    pairs: Array  #: the pairs of rows worth starting from in a similar problem
    is_solved: bool


class ConstraintBlock:
    """The distinct points among u (k × n), and a working set: the pairs (i, j) with v_i - v_j <= modulus."""

    def __init__(self, u: Array, z: Array, ball: Ball, pairs: Array | None = None) -> None:
        _, self.rows, point_of_row = np.unique(
            np.round(u, _DECIMALS) + 0.0, axis=1, return_index=True, return_inverse=True
        )
        #: For each row, its point.
        self.point_of_row = point_of_row.ravel()
        self.points, self.ball, self.size = u[:, self.rows], ball, len(self.rows)
        indicators = sparse.eye_array(self.size, format="csr")[self.point_of_row]
        self.design = sparse.hstack([indicators, sparse.csr_array(z)], format="csr")
        #: On a line with beta = 1, the constraints between neighbours imply all the others.
        self.is_chain = len(u) == 1 and ball.beta == 1
        self.pairs = np.zeros((2, 0), int)
        if len(u) == 1:
            neighbours = np.array([np.arange(self.size - 1), np.arange(1, self.size)])
            self._add_pairs(np.hstack([neighbours, neighbours[::-1]]))
        if pairs is not None and not self.is_chain:
            self._add_pairs(self.point_of_row[pairs])

    @cached_property
    def _inverse_moduli(self) -> Array:
        """1 / modulus for all pairs, and 0 from a point to itself."""
        modulus = self.ball.compute_pairwise_moduli(self.points, self.points)
        np.fill_diagonal(modulus, np.inf)
        return np.reciprocal(modulus, out=modulus)

    @property
    def _differences(self) -> Array:
        """u_i - u_j for the working set, k × pairs."""
        return self.points[:, self.pairs[0]] - self.points[:, self.pairs[1]]

    @property
    def _limits(self) -> Array:
        return self.ball.compute_modulus(np.linalg.norm(self._differences, axis=0))

    def _add_pairs(self, pairs: Array) -> None:
        first, second = np.hstack([self.pairs, pairs[:, pairs[0] != pairs[1]]])
        self.pairs = np.array(np.divmod(np.unique(first * self.size + second), self.size))

    def _add_violated(self, values: Array, slack: float) -> bool:
        """Add the tightest constraints not yet in the set, if any is violated by more than the slack."""
        if self.is_chain:
            return False
        used = np.subtract.outer(values - slack, values)
        used *= self._inverse_moduli
        used[self.pairs[0], self.pairs[1]] = 0.0
        violated, every = bool(used.max() > 1), np.arange(self.size)
        for _ in range(_ADDED_COUNT if violated else 0):
            pairs = np.hstack([[every, used.argmax(axis=1)], [used.argmax(axis=0), every]])
            self._add_pairs(pairs[:, used[pairs[0], pairs[1]] > _ACTIVE_SHARE])
            used[pairs[0], pairs[1]] = 0.0
        return violated

    def _build_constraints(self) -> tuple[Any, Array]:
        """A and b of A x <= b, for the working set and then the bound."""
        unit = sparse.eye_array(self.design.shape[1], format="csr")
        rows, limits = [unit[self.pairs[0]] - unit[self.pairs[1]]], [self._limits]
        if self.ball.bound is not None:
            rows += [unit[: self.size], -unit[: self.size]]
            limits.append(np.full(2 * self.size, self.ball.height))
        return sparse.vstack(rows, format="csr"), np.concatenate(limits)

    def _compute_gradient(self, duals: Array) -> Array:
        """The least value's gradient in the points, k × n: -Σ dual · d modulus / d u (envelope theorem)."""
        differences = self._differences
        forces = (
            self.ball.beta
            * duals[: differences.shape[1]]
            * self._limits
            * differences
            / (differences * differences).sum(axis=0)
        )
        (first, second), n = self.rows[self.pairs], len(self.point_of_row)
        return np.array([np.bincount(second, force, n) - np.bincount(first, force, n) for force in forces])

    def _find_groups(self, binding: Any) -> Array:
        groups = connected_components(binding.T @ binding, directed=False)[1]
        pinned = groups[binding[np.diff(binding.indptr) == 1].indices]
        return np.where(np.isin(groups, pinned), -1, groups)[self.point_of_row]

    def solve_block(self, target: Array, weights: Array, slack: float) -> BlockSolution:
        """The optimum, with no constraint violated by more than the slack."""
        unit = weights.mean()
        weighted = self.design.T @ sparse.diags_array(weights / unit)
        hessian, gradient = sparse.triu(weighted @ self.design, format="csc"), -(weighted @ target)
        for _ in range(_MAX_ROUNDS):
            report_iteration()
            rows, limits = self._build_constraints()
            x, duals, is_solved = _solve_program(hessian, gradient, rows.tocsc(), limits)
            forces, moves, count = self._compute_gradient(duals), rows @ x, self.pairs.shape[1]
            active = self.rows[self.pairs[:, (moves > _ACTIVE_SHARE * limits)[:count]]]
            if not (violated := self._add_violated(x[: self.size], slack)):
                break
        groups = self._find_groups(rows[duals > limits - moves])
        return BlockSolution(
            x[self.point_of_row],
            x[self.size :],
            2 * unit * forces,
            groups,
            active,
            is_solved and not violated,
        )


def _solve_program(hessian: Any, gradient: Array, rows: Any, limits: Array) -> tuple[Array, Array, bool]:
    """The x with the least x'Hx / 2 + g'x subject to rows x <= limits, its duals, and whether it is found."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_threads = 1
    # The Hessian is well scaled and every row has two entries, so refinement would only cost time.
    settings.iterative_refinement_enable = False
    cones = [clarabel.NonnegativeConeT(len(limits))]
    result = clarabel.DefaultSolver(hessian, gradient, rows, limits, cones, settings).solve()
    x, duals = np.array(result.x), np.array(result.z)
    if not (np.isfinite(x).all() and np.isfinite(duals).all()):
        raise ADRError(f"The Hölder link's solver stopped with {result.status}. Try link='smooth'.")
    return x, duals, str(result.status) in ("Solved", "AlmostSolved")
