"""``index="ensemble"``: fits of several classes and dimensions, weighted by their held-out predictions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import nnls

from adrstats._data.folds import assign_folds, split_folds
from adrstats._data.sample import Sample
from adrstats._families.base import Family
from adrstats._index_maps import INDEX_CLASSES
from adrstats._linalg.dense import add_ridge, compute_cholesky
from adrstats._optimize import Iterate, Step, minimize_newton
from adrstats._parallel import TaskRunner
from adrstats._selection.crossfit import CrossFit
from adrstats._selection.method import Method
from adrstats._selection.successive_halving import estimate_path_work
from adrstats._solvers.model import Path
from adrstats._typing import Array

#: The classes in the order in which they join, which is that of their gain for their cost on real data.
_CLASS_NAMES = ("sdr", "full", "subset", "additive", "warped", "ppr", "neural", "quadratic")
# So many always join. The rest cost three times as much, and join only where a single index leaves much to
# find, which is where the best held-out risk is below this share of its own.
_MIN_CLASS_COUNT, _UNEXPLAINED_SHARE = 4, 0.8
# They also stop joining once the `estimate_path_work` so far passes this, which is about a second's.
_WORK_BUDGET = 1e8
# Held-out losses are noisy, so a ridge, in units of one row's loss, pulls the weights towards a prior.
_RIDGE = 50.0
# The prior's share for the full-rank fit, which errs least like the rest. The classes' chosen fits share the
# remainder.
_FULL_RANK_SHARE = 0.5
# A member below this weight changes no prediction enough to pay for its place in the table.
_MIN_WEIGHT = 0.025


class Member(NamedTuple):
    method: Method
    path: Path  #: with the member's ℓ as its `dim`
    weight: float
    #: The mean and the standard error of its own held-out risk.
    risk: tuple[float, float]


class Stacking(NamedTuple):
    members: list[Member]
    #: The rows that were held out, their folds, and their linear predictor under weights from the other
    # folds.
    held_out: Sample
    labels: Array
    eta: Array
    family: Family
    #: For each fold, the dimension of the member with most weight.
    dims: list[int]


@dataclass(eq=False)
class _WeightIterate(Iterate):
    """The held-out loss as a function of weights on the simplex. `etas` has the shape (members, n, K)."""

    family: Family
    sample: Sample
    etas: Array
    ridge: float
    prior: Array
    weights: Array

    def __post_init__(self) -> None:
        self.derivatives = self.family.compute_derivatives(
            self.sample, np.tensordot(self.weights, self.etas, 1)
        )
        self.objective = self.derivatives.loss + self.ridge * float(np.sum((self.weights - self.prior) ** 2))

    def compute_step(self, damping: float) -> Step:
        changes = (self.etas - np.tensordot(self.weights, self.etas, 1)).transpose(2, 0, 1)
        hessian = np.einsum("kan,kbn->ab", changes, self.derivatives.multiply_hessian(changes), optimize=True)
        hessian = add_ridge((hessian + hessian.T) / 2 + self.ridge * np.eye(len(hessian)), 1e-9)
        gradient = np.einsum("kan,kn->a", changes, self.derivatives.score) - self.ridge * (
            self.weights - self.prior
        )
        factor = compute_cholesky(hessian)
        # One heavy row holds the sum at 1.
        stiffness, targets = (
            1e4 * factor.diagonal().max(),
            factor.T @ self.weights + np.linalg.solve(factor, gradient),
        )
        weights = nnls(
            np.vstack([factor.T, np.full(len(factor), stiffness)]),
            np.append(targets, stiffness),
            maxiter=100 * len(factor),
        )[0]
        direction = weights / weights.sum() - self.weights
        return Step(direction, float(2 * gradient @ direction - direction @ hessian @ direction))

    def apply_step(self, direction: Array) -> _WeightIterate:
        return replace(self, weights=self.weights + direction)


def fit_weights(family: Family, sample: Sample, etas: Array, prior: Array) -> Array:
    """Return the non-negative weights, summing to 1, of held-out linear predictors."""
    losses = np.array([family.compute_derivatives(sample, eta).loss for eta in etas])
    best, weights = int(np.argmin(np.where(np.isfinite(losses), losses, np.inf))), np.zeros(len(etas))
    weights[best], (low, high) = 1.0, family.dispersion_range
    scale = min(max(losses[best] / len(sample), low), high) * sample.design_effect
    weights = minimize_newton(
        _WeightIterate(family, sample, etas, _RIDGE * scale, prior, weights), 1e-3 * scale, 20
    ).iterate.weights
    weights = np.where(weights < _MIN_WEIGHT, 0.0, weights)
    return weights / weights.sum()


def _list_methods(method: Method, p: int) -> list[Method]:
    methods = [method.replace_plan(index_class=INDEX_CLASSES[name]()) for name in _CLASS_NAMES]
    return [
        each for each in methods[: None if p else 1] if p <= (each.plan.index_class.max_column_count or p)
    ]


def _is_single_index_sufficient(results: list[tuple[Method, Path, CrossFit]]) -> bool:
    best = min(folds.compute_risks(None).mean() for _, _, folds in results)
    single = results[0][2].compute_risks(1).mean()
    return bool(single - best < (1 - _UNEXPLAINED_SHARE) * abs(single))


def cross_fit_classes(
    sample: Sample, method: Method, seed: int, runner: TaskRunner
) -> list[tuple[Method, Path, CrossFit]]:
    """Return each class's path, and its paths on folds, which start from nothing that saw their rows."""
    labels, results, work = assign_folds(sample, seed), list[tuple[Method, Path, CrossFit]](), 0.0
    tasks = [(sample,), *((training,) for training, _ in split_folds(sample, labels))]
    for each in _list_methods(method, sample.x.shape[1]):
        if len(results) >= _MIN_CLASS_COUNT and (work > _WORK_BUDGET or _is_single_index_sufficient(results)):
            break
        path, *paths = runner.run_tasks(
            f"Stacking {each.plan.index_class.name}", each.search_path, tasks, threaded=len(sample) > 1000
        )
        results.append((each, path, CrossFit(sample, labels, paths)))
        work += estimate_path_work(path, len(sample)) * each.plan.index_class.has_path
    return results


def stack_classes(results: list[tuple[Method, Path, CrossFit]]) -> Stacking:
    """Return the weights of the classes' fits.

    A class's chosen fit is judged by those that its folds chose, and a fit at another ℓ by theirs at that ℓ.
    """
    (_, first, folds), candidates, etas, shares = results[0], [], [], []
    reduced_count = sum(method.plan.index_class.has_path for method, _, _ in results)
    for method, path, own in results:
        dims = [
            dim
            for dim in path.models
            if dim <= method.plan.get_max_dim(own.sample.x.shape[1]) and (dim or path is first)
        ]
        for dim in dims:
            if dim == path.dim or all(dim in each.models for each in own.paths):
                models = own.get_models(None if dim == path.dim else dim)
                etas.append(
                    own.join_folds(
                        [own.predict_eta(model)[mask] for model, mask in zip(models, own.masks, strict=True)]
                    )
                )
                share = (
                    (1 - _FULL_RANK_SHARE) / reduced_count
                    if method.plan.index_class.has_path
                    else _FULL_RANK_SHARE
                )
                shares.append(share * (dim == path.dim))
                risk = own.held_out.compute_mean_and_error(
                    own.compute_risks(None if dim == path.dim else dim)
                )
                candidates.append(
                    Member(
                        method, replace(path, dim=dim, decisive_dim=min(path.decisive_dim, dim)), 0.0, risk
                    )
                )
    sample, stacked, family = (
        replace(folds.held_out, design_effect=first.adjustment.design_effect),
        np.array(etas),
        first.best.family,
    )
    family = family.estimate_shape(sample, etas[int(np.argmin([each.risk[0] for each in candidates]))], 0.0)
    labels, eta, dims = (
        assign_folds(sample, 0) if len(folds.paths) == 1 else folds.labels,
        np.zeros_like(etas[0]),
        [],
    )
    # A class that chose dimension 0 passes its share to that fit, which is the first candidate.
    prior = np.array(shares)
    prior[0] += 1 - prior.sum()
    for training, is_held_out in split_folds(sample, labels):
        weights = fit_weights(family, training, stacked[:, ~is_held_out], prior)
        eta[is_held_out] = np.tensordot(weights, stacked[:, is_held_out], 1)
        dims.append(candidates[weights.argmax()].path.dim)
    weights = fit_weights(family, sample, stacked, prior)
    members = [
        candidates[k]._replace(weight=float(weights[k]))
        for k in np.argsort(-weights, kind="stable")
        if weights[k]
    ]
    return Stacking(members, sample, folds.labels, eta, family.estimate_shape(sample, eta, 0.0), dims)
