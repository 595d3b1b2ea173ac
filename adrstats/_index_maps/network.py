"""A pilot for the neural index: a network with two hidden layers, whose first layer becomes that of h.

The solver finds a good network only from a good start. Here a second layer stands in for the link, which
makes steps cheap and needs no ℓ. The precisions follow MacKay's evidence updates. Each unit's outgoing
weights have a precision of their own, so the units that the data do not need are pruned.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from adrstats._data.sample import get_spaced_rows
from adrstats._index_maps.context import StartContext
from adrstats._linalg.dense import (
    TINY,
    add_diagonal,
    compute_eigenpairs,
    compute_inverse_root,
    compute_log_determinant,
    compute_whitener,
    solve_positive,
)
from adrstats._optimize import Iterate, Step, minimize_newton
from adrstats._typing import Array

# One unit for this many rows, within these bounds, and no more than this many weights into the units.
_ROWS_PER_UNIT, _UNIT_COUNTS, _MAX_WEIGHT_COUNT = 50, (4, 16), 300
# The units of the second layer: enough for a link with a few bends.
_HEAD_COUNT = 6
# Networks are trained from at most this many random starts, on at most this many rows.
_MAX_START_COUNT, _MAX_ROWS = 5, 2000
# After two starts, no more are drawn once the best two agree this well in -2 log evidence (the cost of about
# one unit), or once the starts' rows × parameters² sum to this (about half a second).
_AGREEMENT, _WORK_BUDGET = 30.0, 2e8
# Standard deviations at the start: of a unit's input, which bends it gently inside the data; of a head's
# weights on all the units, on all the predictors, and of its bias; and of the output's weights.
_UNIT_GAIN, _HEAD_GAINS, _OUTPUT_GAIN = 0.8, (1.5, 0.1, 0.5), 0.1
# The steps before the first update of the precisions, between later ones, and the most updates.
_WARMUP_STEPS, _STEPS_PER_UPDATE, _MAX_UPDATES = 15, 3, 18
# Until then the noise is taken to be this share of the variance, and a unit's outgoing weights to have this
# precision.
_INITIAL_NOISE, _UNIT_PRECISION = 0.2, 4.0
# An update counts this many more parameters for each head and each unit, which makes similar units merge.
_HEAD_COST, _UNIT_COST = 1.0, 8.0
# A unit is pruned when the data determine less than this much of its outgoing weights.
_MIN_UNIT_DF = 0.1
# The first Levenberg-Marquardt damping, as a precision, makes the first steps follow the gradient.
_INITIAL_DAMPING = 300.0


@dataclass(frozen=True, eq=False)
class Network(Iterate):
    """f = c'[t, φ], with t = tanh(A φ) and φ = [tanh(W [x, 1]), x, 1]. theta is W, A and c, flattened.

    The objective is Σ (roots (target - f))² / noise + Σ precision theta².
    """

    inputs: Array  #: (p + 1, n): the predictors and a row of ones
    target: Array
    roots: Array
    theta: Array
    precision: Array
    unit_count: int
    head_count: int
    noise: float = _INITIAL_NOISE
    damping: float = _INITIAL_DAMPING

    def split_parameters(self, flat: Array) -> tuple[Array, Array, Array]:
        """Return values for each parameter, shaped as W, A and c."""
        q, units, heads = len(self.inputs), self.unit_count, self.head_count
        first, second = units * q, units * q + heads * (units + q)
        return flat[:first].reshape(units, q), flat[first:second].reshape(heads, units + q), flat[second:]

    @cached_property
    def layers(self) -> Array:
        """[t, φ], with a column for each row of the data."""
        hidden, head, _ = self.split_parameters(self.theta)
        features = np.concatenate([np.tanh((hidden @ self.inputs).astype(np.float32)), self.inputs])
        return np.concatenate([np.tanh((head @ features).astype(np.float32)), features])

    @cached_property
    def residuals(self) -> Array:
        return self.roots * (self.target - self.theta[-len(self.layers) :] @ self.layers)

    @cached_property
    def objective(self) -> float:  # type: ignore[override]
        return float(self.residuals @ self.residuals / self.noise + self.precision @ self.theta**2)

    def backpropagate_output(self) -> tuple[Array, Array]:
        """Return the gradient of f in the inputs of the second layer, and in φ."""
        _, head, output = self.split_parameters(self.theta)
        by_head = output[: self.head_count, None] * (1 - self.layers[: self.head_count] ** 2)
        return by_head, head.T @ by_head + output[self.head_count :, None]

    def compute_jacobian(self) -> Array:
        """Return roots × df / d theta, as (parameters, n), in single precision."""
        (by_head, by_feature), q, heads = self.backpropagate_output(), len(self.inputs), self.head_count
        by_unit = (by_feature[: self.unit_count] * (1 - self.layers[heads:-q] ** 2)).astype(np.float32)
        layers, row_count = (self.layers * self.roots).astype(np.float32), len(self.roots)
        parts = by_unit[:, None] * layers[-q:], by_head.astype(np.float32)[:, None] * layers[heads:]
        return np.concatenate([*(part.reshape(-1, row_count) for part in parts), layers])

    @cached_property
    def _normal_equations(self) -> tuple[Array, Array]:
        jacobian = self.compute_jacobian()
        hessian = add_diagonal((jacobian @ jacobian.T).astype(float) / self.noise, self.precision)
        return hessian, jacobian @ self.residuals.astype(
            np.float32
        ) / self.noise - self.precision * self.theta

    def compute_step(self, damping: float) -> Step:
        hessian, score = self._normal_equations
        direction = solve_positive(add_diagonal(hessian, self.damping * damping), score)
        return Step(direction, float(score @ direction))

    def apply_step(self, direction: Array) -> Self:
        return replace(self, theta=self.theta + direction)

    @cached_property
    def groups(self) -> Array:
        """Codes of the parameters that share a precision.

        They are the weights from each predictor, all the biases, the weights out of each head and each unit,
        and those that skip the first layer.
        """
        q, node_count = len(self.inputs), self.head_count + self.unit_count
        outgoing = q + np.minimum(np.arange(node_count + q), node_count)
        outgoing[-1] = q - 1
        into_heads = np.tile(outgoing[self.head_count :], self.head_count)
        return np.concatenate([np.tile(np.arange(q), self.unit_count), into_heads, outgoing])

    def update_precision(self) -> Self:
        """Return the network after MacKay's update, without the nodes that it leaves unused."""
        (q, row_count), groups = self.inputs.shape, self.groups
        variances = (compute_inverse_root(self._normal_equations[0]) ** 2).sum(axis=0)
        dfs = np.bincount(groups, 1 - self.precision * variances)
        costs = np.repeat([0.0, _HEAD_COST, _UNIT_COST, 0.0], [q, self.head_count, self.unit_count, 1])
        precision = ((dfs + costs) / (np.bincount(groups, self.theta**2) + 1e-100))[groups]
        precision = np.where(
            groups == q - 1, 1.0, np.clip(precision, self.precision / 5, self.precision * 5).clip(0.1, 1e6)
        )
        is_used = dfs[q:-1] > _MIN_UNIT_DF
        heads, units = np.split(is_used, [self.head_count])
        is_kept = np.concatenate([np.ones(q, bool), is_used, [True]])[groups]
        hidden, head, _ = self.split_parameters(is_kept)
        hidden[~units], head[~heads] = False, False
        return replace(
            self,
            theta=self.theta[is_kept],
            precision=precision[is_kept],
            unit_count=int(units.sum()),
            head_count=int(heads.sum()),
            noise=max(float(self.residuals @ self.residuals) / max(row_count - dfs.sum(), 1.0), 1e-5),
            damping=_INITIAL_DAMPING / 10,
        )

    @cached_property
    def criterion(self) -> float:
        """-2 log evidence, by Laplace's method."""
        occam = (
            compute_log_determinant(compute_inverse_root(self._normal_equations[0]))
            - np.log(self.precision).sum()
        )
        return self.objective + len(self.target) * np.log(self.noise) + occam

    def compute_outputs(self) -> Array:
        """Return combinations of the predictors and the units, from the one along which f varies most."""
        order = np.roll(np.arange(self.unit_count + len(self.inputs) - 1), -self.unit_count)
        whitener = compute_whitener(self.layers[self.head_count :][order], 1e-4)
        gradients = np.linalg.solve(whitener.T, self.backpropagate_output()[1][order])
        return compute_eigenpairs(gradients @ gradients.T)[1] @ whitener


def _draw_network(x: Array, target: Array, roots: Array, context: StartContext) -> Network:
    """Return a network whose units point at random where a pilot sees the response vary."""
    (row_count, p), pilot, rng = x.shape, context.pilot, context.rng
    units = int(np.clip(min(row_count // _ROWS_PER_UNIT, _MAX_WEIGHT_COUNT // p), *_UNIT_COUNTS))
    # The axes' signs are arbitrary, and their symmetric product has none.
    weights = rng.standard_normal((units, p)) @ (pilot.axes.T * np.sqrt(pilot.importance) @ pilot.axes)
    weights /= (weights @ x.T).std(axis=1, keepdims=True) + 1e-12
    hidden, counts = _UNIT_GAIN * np.column_stack([weights, rng.standard_normal(units)]), [units, p, 1]
    head = rng.standard_normal((_HEAD_COUNT, sum(counts))) * np.repeat(_HEAD_GAINS / np.sqrt(counts), counts)
    theta = np.concatenate(
        [hidden.ravel(), head.ravel(), _OUTPUT_GAIN * rng.standard_normal(_HEAD_COUNT), np.zeros(sum(counts))]
    )
    network = Network(np.vstack([x.T, np.ones(row_count)]), target, roots, theta, theta, units, _HEAD_COUNT)
    return replace(
        network,
        precision=np.repeat([p / 2, 1.0, _UNIT_PRECISION, p], [p, 1 + _HEAD_COUNT, units, 1])[network.groups],
    )


def _train_network(network: Network) -> Network:
    network = minimize_newton(network, 0.05, _WARMUP_STEPS).iterate
    for _ in range(_MAX_UPDATES):
        start = network.update_precision()
        network = minimize_newton(start, 0.05, _STEPS_PER_UPDATE).iterate
        if not start.objective - network.objective > 0.5:
            break
    return network


def train_pilot_network(context: StartContext) -> tuple[Array, Array]:
    """Return the first layer and the `Network.compute_outputs` of the best of a few trained networks."""
    rows, null = get_spaced_rows(len(context.x), _MAX_ROWS), context.memory.null_residuals
    roots, target = np.sqrt(null.weights[rows] / null.weights[rows].mean()), null.values[0, rows]
    # The draws are not symmetric, so the sign of the response is fixed here.
    target = target * np.copysign(
        1 / (np.sqrt(np.mean((roots * target) ** 2)) + TINY), target @ np.arange(len(target))
    )
    networks: list[Network] = []
    for count in range(1, _MAX_START_COUNT + 1):
        start = _draw_network(context.x[rows], target, roots, context)
        networks = sorted([*networks, _train_network(start)], key=lambda network: network.criterion)
        is_costly = count * len(target) * start.theta.size**2 > _WORK_BUDGET
        if count > 1 and (is_costly or networks[1].criterion - networks[0].criterion < _AGREEMENT):
            break
    best = networks[0]
    return best.split_parameters(best.theta)[0], best.compute_outputs()
