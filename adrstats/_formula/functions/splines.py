"""Regression splines: R's bs() and ns(), and patsy's cr() and cc()."""

from typing import Any

import numpy as np
import patsy

from adrstats._errors import emit_warning
from adrstats._formula.functions.polynomials import check_distinct_count
from adrstats._formula.functions.summaries import Distribution
from adrstats._formula.functions.vectors import check_count, convert_to_vector
from adrstats._typing import Array, State

_CUBIC = 3


def _find_boundary(x: Distribution, lower: Any, upper: Any) -> tuple[float, float]:
    if x.values.ndim != 1:
        raise ValueError("a spline takes one column")
    lower, upper = (
        x.moments.minimum if lower is None else lower,
        x.moments.maximum if upper is None else upper,
    )
    if not lower < upper:
        raise ValueError(f"the boundary knots must differ, but are {lower:g} and {upper:g}")
    return lower, upper


def _parse_boundary(boundary_knots: Any) -> list[Any]:
    if boundary_knots is None:
        return [None, None]
    if len(bounds := sorted(convert_to_vector(boundary_knots))) != 2:
        raise ValueError("Boundary.knots must be two numbers")
    return bounds


def _compute_even_quantiles(values: Array, count: int) -> Array:
    return np.quantile(values, np.linspace(0, 1, count + 2)[1:-1])


def _build_knots(x: Distribution, df: Any, knots: Any, degree: int, base_df: int, bounds: list[Any]) -> Array:
    """Return the knot vector, with degree + 1 knots at each end. `base_df` is df without inner knots."""
    lower, upper = _find_boundary(x, *bounds)
    if knots is None:
        values = x.finite_values
        df = base_df if df is None else check_count("df", df, base_df)
        check_distinct_count("df", df, values)
        inside = values[(lower <= values) & (values <= upper)]
        if not len(inside):
            raise ValueError(f"no value lies between the boundary knots {lower:g} and {upper:g}")
        quantiles = _compute_even_quantiles(inside, df - base_df)
        knots = quantiles[(lower < quantiles) & (quantiles < upper)]
        if len(knots) < len(quantiles):
            emit_warning(
                f"The spline of {x.name!r} has df={base_df + len(knots)}, not {df}, because tied values put "
                "knots on its boundary. To place them yourself, pass knots=."
            )
    else:
        knots = np.sort(convert_to_vector(knots))
        if df is not None and df != len(knots) + base_df:
            raise ValueError(f"these knots give df={len(knots) + base_df}, not {df}")
        if not np.all((lower < knots) & (knots < upper)):
            raise ValueError(f"the knots must lie between {lower:g} and {upper:g}")
    return np.concatenate([[lower] * (degree + 1), knots, [upper] * (degree + 1)])


def learn_b_spline(
    x: Distribution,
    df: int | None = None,
    knots: Any = None,
    degree: int = _CUBIC,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> State:
    degree = check_count("degree", degree, 0)
    knots = _build_knots(x, df, knots, degree, degree + bool(intercept), _parse_boundary(boundary_knots))
    return {"knots": knots, "degree": degree, "intercept": bool(intercept)}


def evaluate_b_spline(x: Array, knots: Array, degree: int, intercept: bool) -> Array:
    """Evaluate by the Cox-de Boor recursion. Beyond the boundary the end polynomials continue, as in R."""
    size = len(knots) - degree - 1
    span = np.clip(np.searchsorted(knots, x, side="right") - 1, degree, size - 1)
    active = np.ones((len(x), 1))
    for k in range(1, degree + 1):
        upper = span[:, None] + np.arange(1, k + 1)
        fraction = (x[:, None] - knots[upper - k]) / (knots[upper] - knots[upper - k])
        lower_order, active = active, np.zeros((len(x), k + 1))
        active[:, :-1] = lower_order * (1 - fraction)
        active[:, 1:] += lower_order * fraction
    basis = np.zeros((len(x), size))
    np.put_along_axis(basis, span[:, None] + np.arange(-degree, 1), active, axis=1)
    return basis if intercept else basis[:, 1:]


def _differentiate_b_spline(x: Array, knots: Array, degree: int, order: int) -> Array:
    """Apply B'[j, d] = d (B[j, d-1] / (t[j+d] - t[j]) - B[j+1, d-1] / (t[j+d+1] - t[j+1])) `order` times."""
    if order == 0:
        return evaluate_b_spline(x, knots, degree, intercept=True)
    widths = knots[degree + 1 : -1] - knots[1 : -degree - 1]
    lower_order = _differentiate_b_spline(x, knots[1:-1], degree - 1, order - 1)
    return -np.diff(degree * lower_order / np.where(widths > 0, widths, np.inf), prepend=0, append=0)


def learn_natural_spline(
    x: Distribution,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> State:
    """Learn the cubic splines with no curvature at the boundary.

    Without `intercept` they are also zero at the lower boundary, as in R. That choice of level matters in an
    interaction whose other variable has no main effect.
    """
    knots = _build_knots(x, df, knots, _CUBIC, 1 + bool(intercept), _parse_boundary(boundary_knots))
    first = 0 if intercept else 1
    curvatures = _differentiate_b_spline(knots[[0, -1]], knots, _CUBIC, 2)[:, first:]
    # Adding 0 turns -0 into 0, whose sign would choose another basis of the same space than R's.
    null_space = np.linalg.qr(curvatures.T + 0.0, mode="complete")[0][:, 2:]
    return {"knots": knots, "coefficients": np.pad(null_space, ((first, 0), (0, 0)))}


def evaluate_natural_spline(x: Array, knots: Array, coefficients: Array) -> Array:
    """Evaluate the basis, which is linear beyond the boundary."""
    clipped = np.clip(x, knots[0], knots[-1])
    basis = evaluate_b_spline(clipped, knots, _CUBIC, intercept=True)
    if (is_outside := x != clipped).any():
        slopes = _differentiate_b_spline(clipped[is_outside], knots, _CUBIC, 1)
        basis[is_outside] += (x - clipped)[is_outside, None] * slopes
    return basis @ coefficients


def learn_cubic_spline(
    x: Distribution,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = "center",  # otherwise the columns sum to the intercept
    cyclic: bool = False,
) -> State:
    values, (lower, upper) = x.finite_values, _find_boundary(x, lower_bound, upper_bound)
    is_centered = isinstance(constraints, str) and constraints == "center"
    matrix = None if is_centered or constraints is None else np.atleast_2d(convert_to_vector(constraints))
    base_df = 2 - cyclic - (is_centered if matrix is None else len(matrix))
    if knots is None:
        check_distinct_count("df", check_count("df", df, 2), values)
        inside = np.unique(values[(lower <= values) & (values <= upper)])
        knots = _compute_even_quantiles(inside, check_count("df", df, base_df) - base_df)
    knots = np.unique(convert_to_vector(knots))
    if df is not None and df != len(knots) + base_df:
        raise ValueError(f"these knots give df={len(knots) + base_df}, not {df}")
    knots = np.concatenate([[lower], knots, [upper]])
    if is_centered:
        matrix = evaluate_cubic_spline(values, knots, None, cyclic).mean(axis=0, keepdims=True)
    return {"knots": knots, "constraints": matrix, "cyclic": cyclic}


def learn_cyclic_spline(
    x: Distribution,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = "center",
) -> State:
    return learn_cubic_spline(x, df, knots, lower_bound, upper_bound, constraints, cyclic=True)


def evaluate_cubic_spline(x: Array, knots: Array, constraints: Array | None, cyclic: bool) -> Array:
    spline = patsy.cc if cyclic else patsy.cr
    return spline(x, knots=knots[1:-1], lower_bound=knots[0], upper_bound=knots[-1], constraints=constraints)
