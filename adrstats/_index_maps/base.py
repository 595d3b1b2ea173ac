"""The protocols of an index: one function h, and the class that it is searched in."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from adrstats._data.scaling import Scaling
from adrstats._linalg.dense import add_ridge, center_rows, compute_inverse_root
from adrstats._typing import Array, State

if TYPE_CHECKING:
    from adrstats._index_maps.context import StartContext


class IndexPenalty(NamedTuple):
    """-2 log prior density of theta, up to the constant that its Hessian gives."""

    value: float
    gradient: Array  #: half the gradient
    hessian: Array  #: half the Gauss-Newton Hessian
    #: For each learned precision, the sum of squares that it multiplies.
    squares: Array
    #: For each parameter, the position of its precision, or -1 if that is fixed.
    groups: Array


class Description(NamedTuple):
    """A table about a fitted index, for the summary."""

    title: str
    rows: Sequence[str]
    columns: dict[str, Sequence[Any] | Array]
    caption: str = ""


class DescriptionInputs(NamedTuple):
    """What a class needs to describe a fitted index."""

    x: Array  #: some rows of the standardised predictors that h sees
    slopes: Array  #: (ℓ, n), the link's gradient at those rows, for its first output
    view: Array  #: users know the coordinates of ``view @ h`` as index1, index2, ...
    names: Sequence[str]
    scaling: Scaling


@dataclass(frozen=True, eq=False)
class IndexMap(ABC):
    """One function h of the standardised predictors. The link has a metric, so only h's shape matters."""

    #: The key in saved fits.
    name: ClassVar[str]
    #: Whether the link is a sum of smooths of single coordinates, and not one joint smooth.
    is_additive: ClassVar[bool] = False
    #: Whether each coordinate has a meaning of its own, so that reports must not mix them.
    has_fixed_axes: ClassVar[bool] = False
    #: Whether reports also keep the order and the signs of the coordinates.
    has_fixed_order: ClassVar[bool] = False
    #: Whether h brings its own lengthscales, which the solver leaves as they are.
    has_fixed_metric: ClassVar[bool] = False
    #: Whether theta bends h, which lets it follow single rows.
    has_curvature: ClassVar[bool] = False

    #: The parameters that the solver moves, in any shape.
    theta: Array = field(default_factory=lambda: np.zeros(0))
    #: The precisions of `compute_penalty`, which the solver learns.
    precision: Array = field(default_factory=lambda: np.zeros(0))

    @property
    @abstractmethod
    def dim(self) -> int: ...

    @abstractmethod
    def transform(self, x: Array) -> Array:
        """Return h at the rows of x (n × p), as (ℓ, n)."""

    def compute_jacobian(self, x: Array, slopes: Array) -> Array:
        """Return Σ_k slopes_k d h_k / d theta at each row, as (parameters, n), for slopes of shape (ℓ, n)."""
        return np.zeros((0, len(x)))

    def compute_pullback(self, x: Array, slopes: Array) -> Array:
        """Return `compute_jacobian` summed over the rows."""
        return self.compute_jacobian(x, slopes).sum(axis=1)

    def compute_penalty(self, reference: Array) -> IndexPenalty:
        """Return the prior on theta. The spread of h is measured on the rows `reference`."""
        return IndexPenalty(0.0, np.zeros(0), np.zeros((0, 0)), np.zeros(0), np.zeros(0, int))

    def compute_step_scales(self) -> Array:
        """Return for each parameter a change that is large, which bounds the solver's steps."""
        return np.zeros(0)

    def compute_choice_cost(self, p: int) -> float:
        """Return -2 log prior probability of the discrete choices that made this h among p predictors."""
        return 0.0

    def get_used_columns(self, p: int) -> Array:
        return np.arange(p if self.dim else 0)

    def get_loadings(self, p: int) -> Array | None:
        """Return the (ℓ, p) matrix B if h(x) = B x, and otherwise None."""
        return None

    def transform_natural(self, x: Array) -> Array | None:
        """Return h in units of its own, if users should see those and not standardised coordinates."""
        return None

    @property
    def block_shape(self) -> tuple[int, int]:
        """The number of smooths in the link, and the coordinates in each."""
        return (self.dim, 1) if self.is_additive or not self.dim else (1, self.dim)

    @property
    def min_precision(self) -> Array | float:
        """The least value of each learned precision."""
        return 1e-9

    @property
    def gauge_count(self) -> int:
        """How many changes of theta only rescale or mix the coordinates."""
        return self.dim * self.block_shape[1] if self.theta.size else 0

    def move_theta(self, step: Array) -> Self:
        return replace(self, theta=self.theta + step.reshape(self.theta.shape))

    def to_state(self) -> State:
        return {"theta": self.theta, "precision": self.precision}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)


@dataclass(frozen=True, eq=False)
class IndexClass[M: IndexMap](ABC):
    """A set of index maps, with the starting values from which to search it."""

    #: The value of ``index=``.
    name: ClassVar[str]
    #: What ℓ counts.
    unit: ClassVar[str] = "direction"
    #: Whether ℓ is a property of the regression function, so that "d <= ℓ" is a hypothesis.
    is_identified: ClassVar[bool] = True
    #: Whether the class at ℓ = p holds every function of x, as the threshold rule needs.
    is_universal: ClassVar[bool] = False
    #: How ``sparse`` finds its predictors: by fits of the class itself (which needs theta to be the
    #: loadings), by fits with a linear index, not at all since the class picks predictors, or never.
    screening: ClassVar[Literal["own", "linear", "inherent", "never"]] = "linear"
    #: Whether the level of its p-values has been simulated.
    is_calibrated: ClassVar[bool] = True
    #: -2 log prior odds of each dimension after the first, in which users who fit at all expect a signal.
    dimension_cost: ClassVar[float] = 4.0
    #: The largest ℓ that may be chosen, if the class sets one. Tests may look beyond it.
    max_dim: ClassVar[int | None] = None
    #: The most predictor columns that it takes, if it has many parameters for each.
    max_column_count: ClassVar[int | None] = None
    #: Whether it has a fit at every ℓ. Otherwise it has the dimension p alone.
    has_path: ClassVar[bool] = True
    #: Whether h may see predictors whose far values are compressed.
    allows_compression: ClassVar[bool] = True
    #: Whether a score statistic ranks its starts well enough that only the best needs a link.
    is_ranked_by_score: ClassVar[bool] = False
    #: The iterations that its learned precisions need before the solver may stop.
    min_iterations: ClassVar[int] = 0
    #: Whether a curved fit also pays the small-sample term of AICc (Hurvich and Tsai, 1989).
    corrects_small_samples: ClassVar[bool] = False
    #: A class inside this one that has far fewer parameters. Its fits compete at each ℓ.
    linear_subclass: ClassVar[type[IndexClass] | None] = None

    @abstractmethod
    def propose_larger(self, index: M | None, context: StartContext) -> list[M]:
        """Return starts of a higher dimension, given what the fit at `index` leaves unexplained.

        `index` is None at ℓ = 0. All the starts have one dimension, which is usually ℓ + 1.
        """

    def propose_smaller(self, index: M, context: StartContext) -> M | None:
        """Return a start for ℓ - 1, without the part that the fit at `index` needs least."""
        return None

    def embed_linear(self, coef: Array, x: Array) -> IndexMap | None:
        """Return an index under which a straight link can be x @ coef, if the class has one."""
        return None

    def get_dim_limit(self, p: int) -> int:
        """Return the largest ℓ that exists with p predictors."""
        return p

    def bind_scaling(self, scaling: Scaling) -> Self:
        """Return the class made ready for data with this scaling, where it needs to know their units."""
        return self

    def describe_index(self, index: M, inputs: DescriptionInputs) -> list[Description]:
        """Return tables of plain values that explain h, where its loadings do not say it all."""
        return []


def get_coordinate_names(dim: int) -> list[str]:
    return [f"index{k + 1}" for k in range(dim)]


def compute_row_scales(matrix: Array) -> Array:
    """Return for each entry the root mean square of its row."""
    return np.sqrt((matrix * matrix).sum(axis=1) / max(matrix.shape[1], 1)).repeat(matrix.shape[1])


def compute_relative_penalty(
    index: IndexMap, reference: Array, positions: Array, groups: Array
) -> IndexPenalty:
    """Return a ridge penalty that no rescaling or mixing of the coordinates of h escapes.

    Row k of `positions` (ℓ × r) picks the coefficients V_k that h_k is linear in, and column j of V has the
    precision π of `groups[j]`. With C the covariance of h, the penalty is Σ_j π_j V_j' C⁻¹ V_j: that of the
    coefficients of the whitened index. Under an additive link, C is taken as diagonal. Parameters outside
    `positions` have an ordinary ridge with the precision of their own entry of the longer `groups`.
    """
    (dim, count), theta = positions.shape, index.theta.ravel()
    centered = center_rows(index.transform(reference))
    covariance = centered @ centered.T / len(reference)
    mask = np.eye(dim) if index.is_additive else 1.0
    root = compute_inverse_root(add_ridge(covariance * mask, 1e-8))
    inverse, values = root.T @ root, theta[positions]
    is_plain = np.ones(theta.size, bool)
    is_plain[positions] = False
    all_groups = np.empty(theta.size, int)
    all_groups[positions], all_groups[is_plain] = groups[:count], groups[count:]
    precision = np.append(index.precision, 1.0)[all_groups]
    scaled = theta.copy()
    scaled[positions] = inverse @ values
    gradient = precision * scaled
    spread_gradient = gradient[positions] @ scaled[positions].T * mask
    gradient -= index.compute_pullback(reference, spread_gradient @ centered / len(reference))
    hessian = np.diag(precision)
    hessian[positions[:, None], positions] = inverse[:, :, None] * precision[positions[0]]
    squares = np.bincount(all_groups + 1, scaled * theta, len(index.precision) + 1)
    return IndexPenalty(
        float(squares[0] + squares[1:] @ index.precision), gradient, hessian, squares[1:], all_groups
    )
