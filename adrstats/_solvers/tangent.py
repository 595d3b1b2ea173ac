"""A model's tangent space at some rows: every way in which its fitted function can move."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adrstats._data.sample import Sample
from adrstats._families.hessian import Derivatives
from adrstats._solvers.linearization import Jacobian, Linearization
from adrstats._solvers.normal_equations import DenseSystem, get_dense_positions
from adrstats._solvers.problem import FLAT_RIDGE, REFERENCE_ROWS
from adrstats._terms.kernel_link import KernelLink
from adrstats._terms.spline_link import SplineLink
from adrstats._typing import Array


class Prior(NamedTuple):
    """The penalty on `get_dense_positions`, in units of the loss: half its Hessian and gradient."""

    precision: Array
    gradient: Array
    #: The parameters whose penalty shrinks linear effects: loadings, the link's trend and omitted predictors.
    is_linear: Array

    def scale_parameters(self, shares: Array) -> Prior:
        """Return the prior with a share of its strength for each parameter."""
        roots = np.sqrt(shares)
        return self._replace(
            precision=roots[:, None] * self.precision * roots, gradient=shares * self.gradient
        )

    def relax_linear(self, information: Array, unit_count: float) -> Prior:
        """Return the prior with its linear part cut to a share (parameters / units)² of their information.

        That leaves no shrinkage to speak of in a long sample, and keeps a wide one identified.
        """
        limits = (self.is_linear.sum() / unit_count) ** 2 * information
        return self.scale_parameters(
            np.where(self.is_linear, np.clip(limits / (self.precision.diagonal() + 1e-300), 1e-12, 1.0), 1.0)
        )


def compute_prior(linearization: Linearization, sample: Sample, scale: float, information: Array) -> Prior:
    """Return the model's penalties, with none on the omitted features. `information` is the Hessian's
    diagonal.
    """
    model, link, size = linearization.model, linearization.link, len(get_dense_positions(linearization))
    by_z, by_link, by_theta, by_omitted = linearization.slices
    diagonal, gradient, is_linear = np.zeros(size), np.zeros(size), np.zeros(size, bool)
    if model.family.has_intercept:
        diagonal[by_z] = FLAT_RIDGE * np.tile(
            information[: model.family.output_count], len(model.linear_coef)
        )
    else:  # the loss ignores the intercept, which any ridge holds at 0
        diagonal[by_z] = np.append(1.0, np.full(by_z.stop - 1, FLAT_RIDGE)) * len(sample)
    if isinstance(link, KernelLink):
        (blocks, k, m), ridge = link.basis.centers.shape, link.compute_penalty()
        diagonal[by_link], gradient[by_link] = ridge.ravel(), (ridge * link.coef).ravel()
        is_linear[by_link] = np.tile(np.arange(k + m) < k, blocks).repeat(ridge.shape[1])
    skipped = link.coef.size if isinstance(link, SplineLink) else 0
    theta, precision = slice(by_theta.start - skipped, by_theta.stop - skipped), np.diag(diagonal)
    if model.index.theta.size:
        penalty = model.index.compute_penalty(model.select_inputs(sample.sample_rows(REFERENCE_ROWS).x))
        precision[theta, theta], gradient[theta] = scale * penalty.hessian, scale * penalty.gradient
        is_linear[theta] = penalty.groups == 0
    is_linear[by_omitted.start - skipped :] = (linearization.omitted_owners >= 0).repeat(
        model.family.output_count
    )
    return Prior(precision, gradient, is_linear)


def estimate_scale(pearson_sum: float, row_count: int, linearization: Linearization) -> float:
    """Return Pearson's estimate of the dispersion, within the range that the likelihood allows."""
    model = linearization.model
    low, high = model.family.dispersion_range
    return min(max(pearson_sum / max(row_count * model.family.output_count - model.df, 1.0), low), high)


@dataclass(frozen=True, eq=False)
class Tangent:
    """A linearised model with a dense basis, at rows that are few enough to hold its Jacobian."""

    linearization: Linearization
    sample: Sample

    @cached_property
    def jacobian(self) -> Jacobian:
        return self.linearization.compute_jacobian(self.sample.x, self.sample.z)

    @cached_property
    def derivatives(self) -> Derivatives:
        return self.linearization.model.likelihood.evaluate_loss(
            self.sample, self.jacobian.eta + self.sample.offset
        )[0]

    @cached_property
    def information(self) -> Array:
        return self.jacobian.compute_information(self.derivatives)

    @cached_property
    def scale(self) -> float:
        return estimate_scale(
            float(np.sum(self.derivatives.pearson_residuals**2)), len(self.sample), self.linearization
        )

    @cached_property
    def prior(self) -> Prior:
        return compute_prior(
            self.linearization,
            self.sample,
            self.scale * self.sample.design_effect,
            self.information.diagonal(),
        )

    def project_functions(self, functions: Array, penalty_share: float) -> Array:
        """Return what a ridge regression on the Jacobian leaves of functions of shape (K, count, n)."""
        moments = self.jacobian.compute_pullback(
            self.derivatives.multiply_hessian(functions).transpose(2, 0, 1)
        )
        coef = DenseSystem(self.information + penalty_share * self.prior.precision).solve_system(moments)
        remainder = functions - self.jacobian.multiply_matrix(coef).transpose(1, 2, 0)
        return remainder if len(remainder) > 1 else self.derivatives.apply_absorption(remainder[0])[None]
