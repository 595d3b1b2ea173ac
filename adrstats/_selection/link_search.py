"""Fitting one index under the smooth link: where to start, how large a basis, and which kernel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from adrstats._data.sample import get_spaced_rows
from adrstats._index_maps.base import IndexMap
from adrstats._linalg.dense import add_ridge, center_rows, compute_eigenpairs, compute_inverse_root
from adrstats._solvers.irls import Likelihood
from adrstats._solvers.link_fit import InducingPoints, LinkFit
from adrstats._solvers.model import Model
from adrstats._solvers.problem import Problem
from adrstats._solvers.variable_projection import Fit, optimize_fit
from adrstats._terms.kernel_basis import select_farthest_points
from adrstats._terms.kernel_link import KernelLink
from adrstats._terms.kernels import LINEAR, SMOOTH_KERNELS
from adrstats._typing import Array

#: The solver stops at these predicted decreases: while dimensions are compared, and in the final fit.
COARSE_TOLERANCE, FINE_TOLERANCE = 1.5, 0.2
# A fresh link has a lengthscale of 1.7 standard deviations, and 20 times the variance of one row's noise.
_INITIAL_SCALE, _INITIAL_LOG_PENALTY = 0.6, -3.0
# Up to three dimensions a lengthscale of 0.7 is tried too, since the smoother link can miss an oscillation.
_OSCILLATING_SCALE, _MAX_OSCILLATING_DIM = 1.4, 3
# A new coordinate starts with this share of the scale of the weakest old one.
_NEW_COORDINATE_SHARE = 0.7
# An inherited link has at least the first scale in its first coordinate, and the second in every one.
_MIN_LEADING_SCALE, _MIN_SCALE = 0.2, 0.05
# A rougher kernel fits the same link with a scale smaller by this factor.
_ROUGHER_SCALE_FACTOR = 0.6
# A basis is enlarged, by the second factor, when its effective degrees of freedom pass this share of its
# size.
_FULL_SHARE, _ENLARGEMENT = 0.8, 1.8
# A step of the solver is quadratic in the centres. Large samples go on to a spline basis, which is not.
_MAX_CENTER_COUNT = 600
# The features of all the rows are held at once, in at most this many cells.
_MAX_FEATURE_CELLS = 25_000_000
#: The `estimate_work` of a step of about a tenth of a second, from which the tolerance grows with the fit's
# df.
COSTLY_WORK = 5e8
_COSTLY_TOLERANCE_SHARE, _WORK_BUDGET, _MAX_ITERATIONS = 0.03, 5e10, 60


class LinkStart(NamedTuple):
    """All that a fit needs but its rows."""

    likelihood: Likelihood
    index_map: IndexMap
    kernel: str
    metric: Array
    log_penalty: Array
    center_count: int
    eta: Array | None = None

    @classmethod
    def from_fit(cls, fit: Fit) -> LinkStart:
        link, basis = fit.link, fit.link.basis
        return cls(
            link.likelihood,
            fit.index,
            basis.kernel,
            basis.metric,
            link.log_penalty,
            basis.centers.shape[2],
            link.fixed_eta,
        )

    @classmethod
    def from_model(cls, model: Model, eta: Array) -> LinkStart:
        link = model.link
        assert isinstance(link, KernelLink)
        return cls(
            model.likelihood,
            model.index,
            link.basis.kernel,
            link.basis.metric,
            link.log_penalty,
            link.basis.centers.shape[2],
            eta,
        )


def estimate_work(fit: Fit, row_count: int) -> float:
    """Return the cost of one step on this many rows, in units of about ten multiplications."""
    width = fit.link.width
    return row_count * fit.link.output_count * (width * (width + 150) + fit.index.theta.size**2 / 8 + 2000)


def _select_inducing_points(x: Array, index: IndexMap, metric: Array, count: int) -> InducingPoints:
    """Return rows that are spread over the index, each shifted to a lattice so that no centre is a row."""
    if not count:
        return InducingPoints(x[:0], np.zeros((*index.block_shape, 0)))
    x = x[get_spaced_rows(len(x), max(30 * count, 1000))]
    rows, shifts = [], []
    for block_metric, h in zip(metric, index.transform(x).reshape(*index.block_shape, len(x)), strict=True):
        points = block_metric @ h
        positions, distance = select_farthest_points(points, count)
        spacing = max(distance / math.sqrt(len(points)), 0.02 * points.std(axis=1).max(), 1e-12)
        rows.append(positions)
        shifts.append(
            np.linalg.lstsq(
                block_metric, np.rint(points[:, positions] / spacing) * spacing - points[:, positions], 1e-6
            )[0]
        )
    return InducingPoints(x[np.concatenate(rows)], np.array(shifts))


@dataclass(frozen=True)
class LinkSearch:
    """The user's settings of the link. None leaves one to the data."""

    center_count: int | None = None
    penalty: float | None = None
    kernel: str | None = None

    def _limit_centers(self, problem: Problem, index: IndexMap, count: float) -> int:
        row_count = len(problem.sample)
        if self.center_count is not None:
            return min(self.center_count, row_count)
        limit = max(min(row_count // 2, _MAX_CENTER_COUNT) // max(index.block_shape[0], 1), min(8, row_count))
        return min(
            round(count), limit, max(_MAX_FEATURE_CELLS // (row_count * max(index.block_shape[0], 1)), 8)
        )

    def _get_default_count(self, problem: Problem, index: IndexMap) -> float:
        """Return the centres of each block to begin with: about 12, 32, 56, 82 for k = 1 to 4 at n = 500."""
        return 12 * index.block_shape[1] ** 1.4 * max(len(problem.sample) / 500, 0.5) ** 0.2

    def create_fit(self, problem: Problem, start: LinkStart, inducing: InducingPoints | None = None) -> Fit:
        """Return the link solved at a start, by default on newly spread centres."""
        index, log_penalty = start.index_map, start.log_penalty
        if inducing is None:
            count = 0 if start.kernel == LINEAR else self._limit_centers(problem, index, start.center_count)
            inducing = _select_inducing_points(problem.sample.x, index, start.metric, count)
        if self.penalty is not None:
            log_penalty = np.full_like(log_penalty, math.log(self.penalty))
        basis = inducing.create_basis(start.kernel, index, start.metric)
        link = LinkFit(problem, start.likelihood, index, basis, log_penalty, start.eta)
        return Fit(link, inducing, index, index.theta.size - index.gauge_count, self.penalty is None)

    def optimize_link(
        self, fit: Fit, tolerance: float, target: float = math.inf, min_iterations: int = 0
    ) -> Fit:
        if not math.isfinite(fit.objective):
            return fit
        work = estimate_work(fit, len(fit.link.sample))
        if work > COSTLY_WORK / 100:
            tolerance += (
                _COSTLY_TOLERANCE_SHARE * min(work / COSTLY_WORK, 1.0) * (fit.link.edf.sum() + fit.index_df)
            )
        return optimize_fit(
            fit, tolerance, int(np.clip(_WORK_BUDGET / work, 8, _MAX_ITERATIONS)), target, min_iterations
        )

    def fit_starts(
        self,
        indices: Sequence[IndexMap],
        source: Fit,
        target: float = math.inf,
        min_iterations: int = 0,
        may_oscillate: bool = False,
    ) -> Fit:
        """Optimise the best of several starts, with a link like that of a fit of another dimension."""
        old, problem, first = source.link, source.link.problem, indices[0]
        kernel = self.kernel or (old.basis.kernel if old.basis.kernel != LINEAR else SMOOTH_KERNELS[0])
        count, is_larger = self._get_default_count(problem, first), first.dim > source.index.dim
        if is_larger and old.basis.centers.size and not first.is_additive:
            used = old.edf.max() / old.output_count
            count = np.clip(1.7 * used + 14, count / 2, max(count, old.basis.centers.shape[2]))
        trials: list[tuple[IndexMap, float | None]] = [(index, None) for index in indices]
        if may_oscillate and not first.is_additive and first.dim <= _MAX_OSCILLATING_DIM:
            trials.append((first, _OSCILLATING_SCALE))
        if is_larger and source.index.dim and first.has_fixed_axes and not first.is_additive:
            # Such a coordinate cannot turn towards the old ones' curvature, so it may need a link of its own.
            trials += [(index, _INITIAL_SCALE) for index in indices]
        starts = (
            LinkStart(
                old.likelihood, index, kernel, *_inherit_link(index, old, scale), round(count), old.fixed_eta
            )
            for index, scale in trials
        )
        best = min((self.create_fit(problem, start) for start in starts), key=_get_finite_value)
        return self.enlarge_basis(self.optimize_link(best, COARSE_TOLERANCE, target, min_iterations), target)

    def refit_start(self, problem: Problem, start: LinkStart, tolerance: float = COARSE_TOLERANCE) -> Fit:
        """Optimise from a fit to other rows. It takes at least one step, so that it follows its own rows."""
        return self.optimize_link(self.create_fit(problem, start), tolerance, min_iterations=1)

    def _get_larger_count(self, fit: Fit, share: float) -> int:
        """Return each block's centre count, enlarged if the link uses more than `share` of it."""
        count = fit.link.basis.centers.shape[2]
        if not count or fit.link.edf.max() < share * count * fit.link.output_count:
            return count
        return max(self._limit_centers(fit.link.problem, fit.index, _ENLARGEMENT * count), count)

    def enlarge_basis(self, fit: Fit, target: float = math.inf) -> Fit:
        """Add centres while the link uses most of those that it has and the evidence rises."""
        while (
            math.isfinite(fit.objective)
            and (count := self._get_larger_count(fit, _FULL_SHARE)) > fit.link.basis.centers.shape[2]
        ):
            larger = self.create_fit(fit.link.problem, LinkStart.from_fit(fit)._replace(center_count=count))
            if not _get_finite_value(larger) < fit.value - COARSE_TOLERANCE:
                break
            larger = self.optimize_link(
                replace(larger, index_df=fit.index_df), COARSE_TOLERANCE, min(target, fit.value)
            )
            if not larger.criterion < fit.criterion:
                break
            fit = larger
        return fit

    def refine_kernel(self, fit: Fit) -> Fit:
        """Choose the link's smoothness by the evidence, and converge tightly."""
        kernel = fit.link.basis.kernel
        for rougher in (
            SMOOTH_KERNELS[SMOOTH_KERNELS.index(kernel) + 1 :]
            if self.kernel is None and kernel != LINEAR
            else ()
        ):
            start = LinkStart.from_fit(fit)
            start = start._replace(kernel=rougher, metric=start.metric * _ROUGHER_SCALE_FACTOR)
            # A rougher kernel uses more degrees of freedom, so it may need more centres.
            count = self._get_larger_count(fit, 0.45)
            if count > start.center_count and estimate_work(fit, len(fit.link.sample)) < COSTLY_WORK:
                trial = self.create_fit(fit.link.problem, start._replace(center_count=count))
            else:
                trial = self.create_fit(fit.link.problem, start, fit.inducing)
            trial = self.optimize_link(replace(trial, index_df=fit.index_df), COARSE_TOLERANCE, fit.value)
            if not trial.criterion < fit.criterion:
                break
            gain, fit = fit.criterion - trial.criterion, self.enlarge_basis(trial)
            if gain < 0.1 * fit.link.edf.sum():
                break
        return self.optimize_link(fit, FINE_TOLERANCE)

    def project_fit(self, fit: Fit, index: IndexMap, target: float) -> Fit | None:
        """Return the same link on an index of one dimension less, or None if that misses too much."""
        link = fit.link
        u, h = center_rows(link.basis.metric[0] @ link.h), center_rows(index.transform(link.sample.x))
        mapping = np.linalg.lstsq(h.T, u.T, rcond=None)[0].T
        if np.sum((u - mapping @ h) ** 2) > 0.01 * np.sum(u**2):
            return None
        start = LinkStart.from_fit(fit)._replace(index_map=index, metric=np.linalg.qr(mapping)[1][None])
        return self.optimize_link(self.create_fit(link.problem, start), FINE_TOLERANCE, target)


def _get_finite_value(fit: Fit) -> float:
    return fit.value if math.isfinite(fit.objective) else math.inf


def get_initial_penalty(problem: Problem, likelihood: Likelihood, block_count: int) -> Array:
    information = problem.information_unit
    information = information.mean(keepdims=True) if likelihood.family.has_shared_penalty else information
    return np.tile(np.log(information) + _INITIAL_LOG_PENALTY, (block_count, 1))


def _inherit_link(index: IndexMap, old: LinkFit, fresh_scale: float | None) -> tuple[Array, Array]:
    """Return a metric and log penalties for a new index: the old fit's where the indices agree."""
    rows = get_spaced_rows(len(old.sample), 2000)
    h = center_rows(index.transform(old.sample.x[rows]))
    row_count, (blocks, k) = h.shape[1], old.index.block_shape
    covariance = add_ridge(h @ h.T / row_count, 1e-6) + 1e-12 * np.eye(index.dim)
    log_penalty, is_learned = (
        get_initial_penalty(old.problem, old.likelihood, index.block_shape[0]),
        bool(old.basis.centers.size),
    )
    u = (old.basis.metric @ old.h[:, rows].reshape(blocks, k, row_count)).reshape(blocks * k, row_count)
    if index.is_additive:
        deviations, scales = np.sqrt(covariance.diagonal()), np.full(index.dim, _INITIAL_SCALE)
        if is_learned:
            correlations = np.abs(h @ u.T) / np.outer(deviations, u.std(axis=1) + 1e-300) / row_count
            is_same, source = correlations.max(axis=1) > 0.95, correlations.argmax(axis=1)
            scales[is_same], log_penalty[is_same] = (
                u.std(axis=1)[source[is_same]],
                old.log_penalty[source[is_same]],
            )
        return (scales / deviations).reshape(-1, 1, 1), log_penalty
    whitener = compute_inverse_root(covariance)
    if fresh_scale or not is_learned:
        return ((fresh_scale or _INITIAL_SCALE) * whitener)[None], log_penalty
    mapping = u @ (whitener @ h).T / row_count
    squares, axes = compute_eigenpairs(mapping.T @ mapping)
    scales = np.sqrt(np.maximum(squares, 0))
    scales = np.maximum(scales, min(_NEW_COORDINATE_SHARE * scales[min(index.dim, k) - 1], _INITIAL_SCALE))
    # A link that was nearly straight must be free to bend. Its curvature has the variance scale⁴ / penalty.
    widening = max(_MIN_LEADING_SCALE / (scales[0] + 1e-12), 1.0)
    scales = np.maximum(scales * widening, _MIN_SCALE)
    return (scales[:, None] * axes @ whitener)[None], np.minimum(
        old.log_penalty + 3 * math.log(widening), log_penalty + 2
    )
