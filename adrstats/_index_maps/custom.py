"""A user's own parametric index, and its adapter to the protocols."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from adrstats._checks import check_integer
from adrstats._data.sample import get_spaced_rows
from adrstats._data.scaling import Scaling, round_outward
from adrstats._errors import ADRError
from adrstats._index_maps.base import Description, DescriptionInputs, IndexClass, IndexMap, IndexPenalty
from adrstats._index_maps.context import StartContext
from adrstats._typing import Array, State

# Central differences step by this share of a parameter's scale, which balances rounding against curvature.
_DIFFERENCE_STEP = 1e-5
# A given Jacobian may differ from them by this share, on this many rows, except for this share (at kinks).
_JACOBIAN_TOLERANCE, _CHECKED_ROW_COUNT, _KINK_SHARE = 1e-3, 200, 0.1
# The index is held within this many of its starting standard deviations, so that the link cannot overflow.
_MAX_MAGNITUDE = 1e6
# Undoing the standardisation is exact to this share of a predictor's size.
_ROUNDING = 1e-14


class Index(ABC):
    """Base class for an index of your own: h(theta, x), whose parameters are fitted along with the link.

    Write `start` and ``__call__``, and pass an instance as ``index=``. Both get the predictors as an array
    of shape (n, p), in their own units, with one column for each design column of the formula.

    Attributes
    ----------
    dim : int
        The number of coordinates of h, 1 by default. The fit at dimension ℓ uses the first ℓ.
    names : sequence of str, optional
        Labels of the parameters, for the summary.

    Notes
    -----
    The link absorbs any shift or rescaling of h, so give h no parameter for either.

    Examples
    --------
    >>> import adrstats as adr, numpy as np, pandas as pd
    >>> class Distance(adr.Index):
    ...     names = ["east", "north"]
    ...
    ...     def start(self, x):
    ...         return x.mean(axis=0)
    ...
    ...     def __call__(self, theta, x):
    ...         return np.linalg.norm(x - theta, axis=1)
    >>> rng = np.random.default_rng(0)
    >>> sites = pd.DataFrame(rng.uniform(0, 10, (300, 2)), columns=["e", "n"])
    >>> sites["y"] = np.exp(-np.hypot(sites.e - 6, sites.n - 3) / 3) + rng.normal(0, 0.02, 300)
    >>> res = adr.fit("y ~ e + n", sites, index=Distance())
    >>> res.describe_index()["Parameters"]["estimate"].round(1).to_dict()
    {'east': 6.0, 'north': 3.0}
    """

    dim: int = 1
    names: Sequence[str] | None = None

    @abstractmethod
    def start(self, x: Array) -> Any:
        """The k starting parameters, or several starts as the rows of an array. The best is fitted."""

    @abstractmethod
    def __call__(self, theta: Array, x: Array) -> Any:
        """h at each row of x, of shape (n, dim), or (n,) if ``dim`` is 1. No row may depend on the others."""

    def jacobian(self, theta: Array, x: Array) -> Any:
        """Optional: dh / dtheta, of shape (n, dim, k), or (n, k) if ``dim`` is 1.

        Without it, central differences are used. With it, they check it at the start.
        """
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomMap(IndexMap):
    """The first `output_count` coordinates of a user's index, standardised as they were at the start."""

    name = "custom"
    has_fixed_axes = True
    has_fixed_order = True
    gauge_count = 0

    user: Index
    #: The order, centres and scales that standardised the predictors.
    order: Array
    center: Array
    scale: Array
    output_count: int = 0
    initial_theta: Array = field(default_factory=lambda: np.zeros(0))
    #: How far each parameter moves to change h by its own standard deviation.
    step_scales: Array = field(default_factory=lambda: np.zeros(0))
    #: (2, coordinates): the mean and standard deviation of each coordinate at the start.
    moments: Array = field(default_factory=lambda: np.zeros((2, 0)))
    #: (2, p): a box inside the range of the standardised predictors.
    box: Array = field(default_factory=lambda: np.zeros((2, 0)))

    @property
    def dim(self) -> int:
        return self.output_count

    @property
    def label(self) -> str:
        return type(self.user).__name__

    @property
    def parameter_names(self) -> list[str]:
        names = self.user.names
        return [f"theta[{k}]" for k in range(self.theta.size)] if names is None else list(map(str, names))

    def restore_predictors(self, x: Array) -> Array:
        """Return the predictors in their own units and order. Integers are exact, so sqrt(0) exists."""
        raw = x * self.scale + self.center
        nearest = np.rint(raw) + 0.0
        is_whole = np.abs(raw - nearest) <= _ROUNDING * (np.abs(self.center) + np.abs(raw))
        return np.where(is_whole, nearest, raw)[:, np.argsort(self.order)]

    def call_user(self, method: str, *arguments: Array) -> Array | None:
        """Return the value of one of the user's methods, as floats. It gets copies of the arguments."""
        try:
            with np.errstate(all="ignore"):
                value = getattr(self.user, method)(*(argument.copy() for argument in arguments))
                return None if value is None else np.asarray(value, float)
        except (TypeError, ValueError, LookupError) as error:
            raise ADRError(
                f"{self.label}.{method} failed on an array x of shape {arguments[-1].shape}, which has a "
                f"column for each design column: {type(error).__name__}: {error}"
            ) from error

    def _check_shape(self, method: str, value: Array | None, row_count: int, *rest: int) -> Array:
        full = (row_count, self.user.dim, *rest)
        expected = (row_count, *rest) if self.user.dim == 1 else full
        if value is None or value.shape not in (full, expected):
            raise ADRError(
                f"{self.label}.{method} must return an array of shape {expected} for {row_count} rows and "
                f"dim = {self.user.dim}, not {None if value is None else value.shape}."
            )
        return np.where(np.isfinite(value), value, np.nan).reshape(full)

    def evaluate_user(self, raw: Array, step: Array | float = 0.0) -> Array:
        """Return all of the user's coordinates, (n, dim), with NaN for whatever is not finite."""
        return self._check_shape("__call__", self.call_user("__call__", self.theta + step, raw), len(raw))

    def compute_differences(self, raw: Array) -> Array:
        """Return dh / dtheta, (n, dim, k), by central differences, or one-sided ones at a domain boundary."""
        values, slopes = self.evaluate_user(raw), np.empty((len(raw), self.user.dim, self.theta.size))
        for k, step in enumerate(np.diag(_DIFFERENCE_STEP * self.step_scales)):
            up, down = self.evaluate_user(raw, step) - values, values - self.evaluate_user(raw, -step)
            slopes[:, :, k] = (np.where(np.isnan(up), down, up) + np.where(np.isnan(down), up, down)) / (
                2 * step[k]
            )
        return slopes

    def evaluate_user_jacobian(self, raw: Array) -> Array | None:
        given = self.call_user("jacobian", self.theta, raw)
        return None if given is None else self._check_shape("jacobian", given, len(raw), self.theta.size)

    def _compute_derivatives(self, raw: Array) -> Array:
        given = self.evaluate_user_jacobian(raw)
        return self.compute_differences(raw) if given is None else given

    def _evaluate_defined(self, function: Callable[[Array], Array], x: Array) -> Array:
        """Return a function of the raw rows. Rows where it is NaN are first clipped to `box`."""
        values = function(self.restore_predictors(x))
        is_undefined = np.isnan(values).any(axis=tuple(range(1, values.ndim)))
        if is_undefined.any():
            values[is_undefined] = function(self.restore_predictors(np.clip(x[is_undefined], *self.box)))
        return values[:, : self.dim]

    def transform(self, x: Array) -> Array:
        center, scale = self.moments[:, : self.dim]
        return np.clip(
            (self._evaluate_defined(self.evaluate_user, x) - center) / scale, -_MAX_MAGNITUDE, _MAX_MAGNITUDE
        ).T

    def transform_natural(self, x: Array) -> Array:
        return self.evaluate_user(self.restore_predictors(x)).T[: self.dim]

    def compute_jacobian(self, x: Array, slopes: Array) -> Array:
        derivatives = np.nan_to_num(self._evaluate_defined(self._compute_derivatives, x))
        return np.einsum("nlk,ln->kn", derivatives, slopes / self.moments[1, : self.dim, None])

    def compute_penalty(self, reference: Array) -> IndexPenalty:
        """Each parameter is taken to lie one scale from its prior mean, wherever its origin is."""
        size = self.theta.size
        return IndexPenalty(
            float(size), np.zeros(size), np.diag(self.step_scales**-2.0), np.zeros(0), np.full(size, -1)
        )

    def compute_step_scales(self) -> Array:
        return self.step_scales

    def to_state(self) -> State:
        """Return plain values, and the user's own object under "user"."""
        return {
            "theta": self.theta,
            "user": self.user,
            "order": self.order,
            "center": self.center,
            "scale": self.scale,
            "output_count": self.output_count,
            "initial_theta": self.initial_theta,
            "step_scales": self.step_scales,
            "moments": self.moments,
            "box": self.box,
        }


@dataclass(frozen=True, eq=False)
class CustomClass(IndexClass[CustomMap]):
    name = "custom"
    unit = "coordinate"
    screening = "never"
    is_calibrated = False
    allows_compression = False

    user: Index
    scaling: Scaling | None = None

    @classmethod
    def from_user(cls, user: Index) -> Self:
        """Return the class of a copy, which later changes to the user's object do not reach."""
        check_integer(f"{type(user).__name__}.dim", user.dim, 1)
        return cls(deepcopy(user))

    def get_dim_limit(self, p: int) -> int:
        return self.user.dim

    def bind_scaling(self, scaling: Scaling) -> Self:
        return replace(self, scaling=scaling)

    def _create_starts(self, context: StartContext) -> list[CustomMap]:
        assert self.scaling is not None
        # Rounding the range outward and swapping its ends rounds it inward.
        box = np.sort(round_outward(context.x.max(axis=0), context.x.min(axis=0)), axis=0)
        base = CustomMap(
            user=self.user,
            order=self.scaling.order,
            center=self.scaling.center,
            scale=self.scaling.scale,
            box=box,
        )
        raw = base.restore_predictors(context.x)
        thetas = base.call_user("start", raw)
        if (
            thetas is None
            or thetas.ndim > 2
            or not np.isfinite(thetas).all()
            or not len(np.atleast_2d(thetas))
        ):
            raise ADRError(f"{base.label}.start must return finite numbers: one vector, or one in each row.")
        thetas, names = np.atleast_2d(thetas), self.user.names
        if names is not None and (isinstance(names, str) or len(names) != thetas.shape[1]):
            raise ADRError(
                f"{base.label}.names must list one label for each of the {thetas.shape[1]} parameters."
            )
        starts = [_measure_start(replace(base, theta=theta, initial_theta=theta), raw) for theta in thetas]
        # The user fixed the order of the coordinates, so a useless one says nothing about those after it.
        context.expect_dim(self.user.dim)
        return starts

    def propose_larger(self, index: CustomMap | None, context: StartContext) -> list[CustomMap]:
        starts = context.compute_once("starts", lambda: self._create_starts(context))
        is_defined = (
            index is not None and np.isfinite(index.evaluate_user(index.restore_predictors(context.x))).all()
        )
        return [
            replace(start, output_count=len(context.h) + 1)
            for start in ([index] if index and is_defined else []) + starts
        ]

    def propose_smaller(self, index: CustomMap, context: StartContext) -> CustomMap:
        return replace(index, output_count=index.dim - 1)

    def describe_index(self, index: CustomMap, inputs: DescriptionInputs) -> list[Description]:
        columns: dict[str, Any] = {"estimate": index.theta, "start": index.initial_theta}
        table = Description(
            "Parameters", index.parameter_names, columns, f"Of {index.label}, in its own units."
        )
        return [table] if index.theta.size else []


def _measure_start(start: CustomMap, raw: Array) -> CustomMap:
    """Return a start with its moments and step scales, once h and its Jacobian have passed their checks."""
    values, where = start.evaluate_user(raw), f"at the start {start.theta.tolist()}"
    if (is_undefined := np.isnan(values).any(axis=1)).any():
        raise ADRError(
            f"{start.label} is NaN or infinite {where}, in rows such as x = "
            f"{raw[is_undefined.argmax()].round(6).tolist()}. Start where h is finite for all rows."
        )
    if (np.ptp(values, axis=0) <= _ROUNDING * np.abs(values).max(axis=0)).any():
        raise ADRError(f"{start.label} has a coordinate that is constant {where}. Start where h varies.")
    raw, scale = raw[get_spaced_rows(len(raw), _CHECKED_ROW_COUNT)], values.std(axis=0)
    start = replace(
        start,
        moments=np.array([values.mean(axis=0), scale]),
        step_scales=np.where(start.theta, np.abs(start.theta), 1.0),
    )
    # The first differences may be taken on quite the wrong scale, so they are taken again.
    for _ in range(2):
        effects = (np.nan_to_num(start.compute_differences(raw)).std(axis=0) / scale[:, None]).max(axis=0)
        has_effect = effects * start.step_scales > 1 / _MAX_MAGNITUDE
        start = replace(
            start, step_scales=np.divide(1.0, effects, out=start.step_scales.copy(), where=has_effect)
        )
    _check_jacobian(start, raw)
    return start


def _check_jacobian(index: CustomMap, raw: Array) -> None:
    if (given := index.evaluate_user_jacobian(raw)) is None:
        return
    expected = np.nan_to_num(index.compute_differences(raw))
    tolerance = _JACOBIAN_TOLERANCE * (np.abs(expected) + index.moments[1, :, None] / index.step_scales)
    is_wrong = ~(np.abs(given - expected) <= tolerance)
    if (is_wrong.mean(axis=0) > _KINK_SHARE).any():
        coordinate, k = np.unravel_index(is_wrong.sum(axis=0).argmax(), is_wrong.shape[1:])
        cell = is_wrong[:, coordinate, k].argmax(), coordinate, k
        raise ADRError(
            f"{index.label}.jacobian is wrong for {index.parameter_names[k]}: at the start it gives "
            f"{given[cell]:.6g} where finite differences give {expected[cell]:.6g}. "
            "Correct it, or leave it out."
        )
