"""A fit carried to all the rows of a large sample: Gauss-Newton on the link and the index at once.

The first pass sums the Hessian, on which the smoothing parameters are tuned. Later passes check a step and
sum the next gradient. They sum the Hessian again only if the model has moved far or converges slowly.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from adrstats._data.sample import BatchSource
from adrstats._index_maps.base import IndexMap, IndexPenalty
from adrstats._linalg.dense import add_ridge, center_rows, compute_inverse_root, compute_whitener
from adrstats._optimize import Iterate, Step, minimize_newton
from adrstats._solvers.linearization import Linearization
from adrstats._solvers.model import Model
from adrstats._solvers.normal_equations import DenseSystem, RowSums, SplineSystem, create_system, sum_rows
from adrstats._solvers.penalty_tuning import (
    PenaltyStatistics,
    compute_penalty_step,
    measure_kernel_penalties,
    measure_spline_penalties,
)
from adrstats._solvers.problem import REFERENCE_ROWS
from adrstats._terms.kernel_link import KernelLink
from adrstats._terms.spline_link import SplineLink
from adrstats._typing import Array

# Theta's own sums of squares are raised by this share, which bounds the steps that the link nearly absorbs.
_THETA_DAMPING = 0.005
# A change of theta only mixes the coordinates if that explains this share of its variance on this many rows.
_GAUGE_SHARE, _GAUGE_ROWS = 0.99, 4000
# Such changes get this many times the curvature of all the others together.
_GAUGE_STIFFNESS = 100.0
# The iteration ends when what is left to gain is less than this share of the fit's own variance.
_TOLERANCE_SHARE, _MAX_ITERATIONS = 0.1, 30
# The Hessian is summed again after a step that gains this share of the noise's variance, or after this many.
_LARGE_STEP_SHARE, _MAX_STALE_STEPS = 0.05, 2
# Smoothing parameters are left as they are once an update would lower -2 log marginal likelihood by less
# than this share of the degrees of freedom. The error then changes by about as much.
_PENALTY_TOLERANCE = 0.03


def compute_gauge_precision(index: IndexMap, x: Array, information: Array) -> Array:
    """Return a precision on theta that blocks the steps which only rescale or mix the coordinates of h.

    The link could absorb such a step, so the loss does not determine it. It would slide the rows past the
    fixed basis, and make the Hessian stale. The steps are found by canonical correlation, at the rows x,
    between the changes of h and h itself, so a class that is not closed under mixing loses no freedom.
    """
    h, size = center_rows(index.transform(x)), index.block_shape[1]
    gram, products = np.zeros_like(information), []
    for k, slopes in enumerate(np.eye(index.dim)):
        changes = center_rows(index.compute_jacobian(x, np.repeat(slopes[:, None], len(x), axis=1)))
        block = h[k - k % size :][:size]
        gram += changes @ changes.T / len(x)
        products.append(changes @ (compute_whitener(block) @ block).T / len(x))
    root, cross = compute_inverse_root(add_ridge(gram, 1e-8)), np.hstack(products)
    _, correlations, axes = np.linalg.svd(np.nan_to_num(root @ cross), full_matrices=False)
    constraints = cross @ axes[correlations**2 > _GAUGE_SHARE].T
    return _GAUGE_STIFFNESS * np.vdot(root @ information, root) * constraints @ constraints.T


@dataclass(frozen=True, eq=False)
class JointIterate(Iterate):
    """The penalised loss of all the rows, as a function of all of a model's parameters."""

    source: BatchSource
    linearization: Linearization
    sums: RowSums
    design_effect: float
    #: The updates of the smoothing parameters that remain.
    penalty_rounds: int
    #: The dispersion, times the design effect.
    scale: float = 1.0
    system: DenseSystem | SplineSystem | None = None
    #: The steps that have been taken since `system` was summed.
    stale_count: int = 0

    @property
    def link(self) -> KernelLink | SplineLink:
        link = self.linearization.model.link
        assert isinstance(link, KernelLink | SplineLink)
        return link

    def _get_inputs(self, row_count: int) -> Array:
        return self.linearization.model.select_inputs(self.source.sample_rows(row_count).x)

    @cached_property
    def index_penalty(self) -> IndexPenalty:
        return self.linearization.model.index.compute_penalty(self._get_inputs(REFERENCE_ROWS))

    @cached_property
    def link_penalty(self) -> tuple[float, Array]:
        """Its value and half its gradient."""
        link = self.link
        if isinstance(link, KernelLink):
            gradient = (link.compute_penalty() * link.coef).ravel()
            return float(link.coef.ravel() @ gradient), gradient
        kernel_coef, departure = link.prior.split_coefficients(link.coef[:, 0])
        gradient = link.prior.precision @ departure
        return float(departure @ gradient + link.prior.weights[-1] * kernel_coef @ kernel_coef), gradient

    @property
    def objective(self) -> float:  # type: ignore[override]
        return self.sums.loss + self.link_penalty[0] + self.scale * self.index_penalty.value

    @cached_property
    def step(self) -> Step:
        assert self.system is not None
        score, (_, by_link, by_theta, _) = self.sums.score.copy(), self.linearization.slices
        score[by_link] -= self.link_penalty[1]
        score[by_theta] -= self.scale * self.index_penalty.gradient
        direction = self.system.solve_system(score)
        return Step(direction, float(score @ direction))

    def compute_step(self, damping: float) -> Step:
        return self.step

    def apply_step(self, direction: Array) -> Self:
        linearization = Linearization(self.linearization.move_model(direction))
        is_large = abs(self.sums.score @ direction) > _LARGE_STEP_SHARE * self.scale * len(self.source)
        is_stale = is_large or self.stale_count >= _MAX_STALE_STEPS
        sums = sum_rows(self.source, linearization, "hessian" if is_stale else None)
        return replace(self, linearization=linearization, sums=sums, stale_count=self.stale_count + 1)

    def replace_link(self, link: KernelLink | SplineLink) -> Self:
        return replace(self, linearization=Linearization(replace(self.linearization.model, link=link)))

    def _compute_theta_precision(self) -> Array:
        """Return the precision on the dense parameters, without the link's penalty."""
        index, dense = self.linearization.model.index, self.sums.matrices[-1]
        precision, theta = np.zeros_like(dense), slice(len(dense) - index.theta.size, None)
        if index.theta.size:
            precision[theta, theta] = (
                self.scale * self.index_penalty.hessian
                + _THETA_DAMPING * dense[theta, theta]
                + compute_gauge_precision(index, self._get_inputs(_GAUGE_ROWS), dense[theta, theta])
            )
        return precision

    def factorize_hessian(self, precision: Array) -> Self:
        if isinstance(self.link, KernelLink):
            by_link, precision = self.linearization.slices[1], precision.copy()
            precision[by_link, by_link] = np.diag(self.link.compute_penalty().ravel())
        system = create_system(self.linearization, self.sums.matrices, precision)
        return replace(self, system=system, stale_count=0)

    def update_hyperparameters(self) -> Self:
        """If the last pass summed the Hessian, factorise it and tune the penalties on it."""
        if not self.sums.matrices:
            return self
        model = self.linearization.model
        dispersion = self.sums.pearson / (len(self.source) * model.family.output_count)
        iterate = replace(
            self, scale=self.design_effect * float(np.clip(dispersion, *model.family.dispersion_range))
        )
        precision = iterate._compute_theta_precision()
        iterate = _tune_penalties(iterate, precision) if model.dim else iterate.factorize_hessian(precision)
        return replace(iterate, sums=iterate.sums._replace(matrices=()))


def _measure_penalties(iterate: JointIterate) -> PenaltyStatistics:
    """Return the statistics of the penalties after the next step."""
    link, system, by_link = iterate.link, iterate.system, iterate.linearization.slices[1]
    coef = link.coef.ravel() + iterate.step.direction[by_link]
    if isinstance(link, SplineLink):
        assert isinstance(system, SplineSystem)
        return measure_spline_penalties(link.prior, system.matrix, coef)
    assert isinstance(system, DenseSystem)
    return measure_kernel_penalties(link, system.inverse_root[:, by_link], coef)


def _tune_penalties[T: JointIterate](iterate: T, precision: Array) -> T:
    """Maximise the marginal likelihood of the quadratic model of the loss."""
    for remaining in range(iterate.penalty_rounds, -1, -1):
        iterate = iterate.factorize_hessian(precision)
        link, statistics = iterate.link, _measure_penalties(iterate)
        change, gain = compute_penalty_step(statistics, iterate.scale)
        if not remaining or not gain > _PENALTY_TOLERANCE * statistics.edf.sum():
            break
        log_penalty = link.log_penalty + change.reshape(link.log_penalty.shape)
        if isinstance(link, KernelLink):
            link = replace(link, log_penalty=log_penalty)
        else:
            link = replace(link, prior=replace(link.prior, log_penalty=log_penalty))
        iterate = replace(iterate.replace_link(link), system=None)  # which frees its factor
    return replace(iterate.replace_link(replace(iterate.link, edf=statistics.edf)), penalty_rounds=remaining)


def refine_model(source: BatchSource, model: Model, design_effect: float, penalty_rounds: int) -> Model:
    """Return the optimum on all the rows that is nearest to a model, in the same basis."""
    linearization = Linearization(model)
    other_df = model.df - linearization.link.edf.sum()
    iterate = JointIterate(
        source, linearization, sum_rows(source, linearization, "hessian"), design_effect, penalty_rounds
    ).update_hyperparameters()
    df = other_df + iterate.link.edf.sum()
    tolerance = iterate.scale * (_TOLERANCE_SHARE * df if model.dim else 1e-9)
    iterate, _, status = minimize_newton(iterate, tolerance, _MAX_ITERATIONS)
    # The last gradient gives one more step, which is too small to need a pass that checks it.
    is_small = iterate.step.decrease < tolerance
    model = (
        iterate.linearization.move_model(iterate.step.direction) if is_small else iterate.linearization.model
    )
    df = float(other_df + iterate.link.edf.sum())
    return replace(model, risk=iterate.sums.risk / len(source), df=df, status=status)
