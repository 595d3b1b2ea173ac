"""The Jacobian of a model's linear predictor in all its parameters."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from adrstats._families.hessian import Derivatives
from adrstats._index_maps.scan import compute_polynomials, squash_values
from adrstats._solvers.model import Model
from adrstats._terms.base import Term
from adrstats._typing import Array

_CURVATURE_COUNT = 3


class Jacobian(NamedTuple):
    """At n rows. The parameters are the coefficients of z and of the basis, theta, and those of `omitted`."""

    eta: Array  #: (n, K), without the offset and the random intercepts
    z: Array  #: (q, n)
    basis: Any  #: (m, n), dense or sparse
    theta: Array  #: (K, parameters, n)
    omitted: Array  #: (e, n)

    def _split_parameters(self, values: Array) -> list[Array]:
        count = len(self.theta)
        return np.split(
            values, np.cumsum([len(self.z) * count, self.basis.shape[0] * count, self.theta.shape[1]])
        )

    def multiply_matrix(self, matrix: Array) -> Array:
        """Return the change in eta, (n, K, R), along each column of a (parameters, R) matrix."""
        (count, _, row_count), width = self.theta.shape, matrix.shape[1]
        by_z, by_basis, by_theta, by_omitted = self._split_parameters(matrix)
        pairs = (self.z, by_z), (self.basis, by_basis), (self.omitted, by_omitted)
        changes = sum(features.T @ part.reshape(features.shape[0], count * width) for features, part in pairs)
        return np.reshape(changes, (row_count, count, width)) + (
            self.theta.swapaxes(1, 2) @ by_theta
        ).swapaxes(0, 1)

    def compute_pullback(self, weights: Array) -> Array:
        """Return the gradient, (parameters, M), of Σ_ik weights[i, k, m] eta[i, k] for each m."""
        row_count, count, width = weights.shape
        flat = weights.reshape(row_count, count * width)
        by_z, by_basis, by_omitted = (
            (features @ flat).reshape(features.shape[0] * count, width)
            for features in (self.z, self.basis, self.omitted)
        )
        return np.concatenate([by_z, by_basis, (self.theta @ weights.swapaxes(0, 1)).sum(axis=0), by_omitted])

    def weight_rows(self, weights: Array) -> Array:
        """Return each row's gradient, (parameters, n), of Σ_k weights[k] eta[k]."""
        by_z, by_basis, by_omitted = (
            (features[:, None] * weights).reshape(-1, weights.shape[1])
            for features in (self.z, self.basis, self.omitted)
        )
        return np.concatenate([by_z, by_basis, np.einsum("kpn,kn->pn", self.theta, weights), by_omitted])

    def compute_information(self, derivatives: Derivatives) -> Array:
        """Return J H J', for a dense basis."""
        count, size, _ = self.theta.shape
        if count == 1:
            return derivatives.compute_gram(np.concatenate([self.z, self.basis, self.theta[0], self.omitted]))
        first = (len(self.z) + len(self.basis)) * count
        shared = derivatives.compute_gram(np.concatenate([self.z, self.basis, self.omitted]))
        information, is_shared = np.zeros((len(shared) + size,) * 2), np.ones(len(shared) + size, bool)
        is_shared[first : first + size] = False
        information[np.ix_(is_shared, is_shared)] = shared
        information[:, ~is_shared] = self.compute_pullback(
            derivatives.multiply_hessian(self.theta).transpose(2, 0, 1)
        )
        information[~is_shared] = information[:, ~is_shared].T
        return information


@dataclass(frozen=True, eq=False)
class Linearization:
    """A model, and features that it omits, each with the coefficient 0. They carry the selection's
    uncertainty.
    """

    model: Model
    #: Predictors that enter linearly.
    omitted_columns: Array = field(default_factory=lambda: np.zeros(0, int))
    #: Whether those also enter times each of the link's slopes, as their loadings would.
    has_omitted_loadings: bool = False
    #: The mean and standard deviation of a straight link, polynomials of which stand for a curve. Or None.
    link_moments: Array | None = None

    @property
    def link(self) -> Term:
        return cast("Term", self.model.link)

    @cached_property
    def slices(self) -> tuple[slice, slice, slice, slice]:
        """The positions of the parameters of z, the basis, theta and the omitted features."""
        omitted_count = len(self.omitted_owners) * self.model.family.output_count
        ends = np.cumsum(
            [0, self.model.linear_coef.size, self.link.coef.size, self.model.index.theta.size, omitted_count]
        ).tolist()
        return slice(*ends[:2]), slice(*ends[1:3]), slice(*ends[2:4]), slice(*ends[3:])

    @property
    def size(self) -> int:
        return self.slices[3].stop

    @property
    def omitted_owners(self) -> Array:
        """The predictor behind each omitted feature, or -1 for the link's curvature."""
        owners = np.tile(self.omitted_columns, 1 + self.model.dim * self.has_omitted_loadings)
        return np.append(owners, np.full(0 if self.link_moments is None else _CURVATURE_COUNT, -1))

    def compute_omitted(self, x: Array, values: Array, slopes: Array) -> Array:
        """Return the omitted features, (e, n), given the link's values (K × n) and slopes."""
        features = [x.T[self.omitted_columns]]
        if self.has_omitted_loadings:
            features += list(slopes[0, :, None] * features[0])
        if self.link_moments is not None:
            standardized = (values[:1] - self.link_moments[0]) / self.link_moments[1]
            features.append(compute_polynomials(squash_values(standardized), _CURVATURE_COUNT + 1)[0, 1:])
        return np.concatenate(features)

    def compute_jacobian(self, x: Array, z: Array) -> Jacobian:
        model, count = self.model, self.model.family.output_count
        basis, theta = np.zeros((0, len(z))), np.zeros((count, 0, len(z)))
        values, slopes = np.zeros((count, len(z))), np.zeros((count, 0, len(z)))
        if model.dim:
            assert model.extrapolation is not None
            inputs = model.select_inputs(x)
            h = model.index.transform(inputs)
            inside, excess = model.clip_index(h)
            basis, slopes = self.link.compute_basis(inside, excess)
            values = (basis.T @ self.link.coef).T if excess is None else model.compute_terms(h).sum(axis=0)
            # Only the value is compressed beyond the output limits: its uncertainty keeps growing.
            values, slopes = (
                model.extrapolation.compress_values(values),
                model.correct_slopes(h, slopes, excess),
            )
            theta = np.array([model.index.compute_jacobian(inputs, each) for each in slopes])
        return Jacobian(
            z @ model.linear_coef + values.T, z.T, basis, theta, self.compute_omitted(x, values, slopes)
        )

    def move_model(self, step: Array) -> Model:
        """Return the model with its own parameters changed."""
        model, (by_z, by_link, by_theta, _) = self.model, self.slices
        link = replace(model.link, coef=self.link.coef + step[by_link].reshape(self.link.coef.shape))  # type: ignore[type-var]
        linear_coef = model.linear_coef + step[by_z].reshape(model.linear_coef.shape)
        return replace(
            model, linear_coef=linear_coef, link=link, index=model.index.move_theta(step[by_theta])
        )
