"""A small network as the index: h(x) = B x + V tanh(W x + c)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adrstats._index_maps.base import Description, DescriptionInputs, IndexPenalty, compute_relative_penalty
from adrstats._index_maps.context import StartContext
from adrstats._index_maps.flexible import FlexibleClass, FlexibleMap, regress_residuals
from adrstats._index_maps.network import train_pilot_network
from adrstats._linalg.dense import TINY, compute_whitener
from adrstats._typing import Array, State

# The ridge of the regression that gives a start, as a share of a predictor's variance.
_START_RIDGE = 0.01
# For each unit. A tanh has a variance near 1/4, so at first the units may make up all of an output.
_OUTPUT_PRECISION = 0.25
# No predictor starts with a higher precision, so that the solver can still bring it in.
_MAX_INITIAL_PRECISION = 100.0


@dataclass(frozen=True, eq=False, kw_only=True)
class NeuralMap(FlexibleMap):
    """theta is [W, c], of shape (units, p + 1), and then [B, V], of shape (ℓ, p + units)."""

    name = "neural"

    p: int
    unit_count: int

    @property
    def dim(self) -> int:
        return (self.theta.size - self.unit_count * (self.p + 1)) // (self.p + self.unit_count)

    def _split_parameters(self, flat: Array) -> tuple[Array, Array]:
        size = self.unit_count * (self.p + 1)
        return flat[:size].reshape(self.unit_count, self.p + 1), flat[size:].reshape(
            self.dim, self.p + self.unit_count
        )

    @cached_property
    def layers(self) -> tuple[Array, Array]:
        """The hidden and the output layer."""
        return self._split_parameters(self.theta)

    def compute_features(self, x: Array) -> Array:
        """Return the predictors and then the hidden units, (p + units, n)."""
        hidden = self.layers[0]
        return np.concatenate([x.T, np.tanh(hidden[:, :-1] @ x.T + hidden[:, -1:])])

    def transform(self, x: Array) -> Array:
        return self.layers[1] @ self.compute_features(x)

    def backpropagate_slopes(self, x: Array, slopes: Array) -> tuple[Array, Array, Array]:
        """Return the gradient of slopes'h in each unit's pre-activation, [x, 1], and the features."""
        features = self.compute_features(x)
        by_unit = (self.layers[1][:, self.p :].T @ slopes) * (1 - features[self.p :] ** 2)
        return by_unit, np.vstack([x.T, np.ones(len(x))]), features

    def compute_jacobian(self, x: Array, slopes: Array) -> Array:
        by_unit, inputs, features = self.backpropagate_slopes(x, slopes)
        return np.concatenate([*by_unit[:, None] * inputs, *slopes[:, None] * features])

    def compute_pullback(self, x: Array, slopes: Array) -> Array:
        by_unit, inputs, features = self.backpropagate_slopes(x, slopes)
        return np.append(by_unit @ inputs.T, slopes @ features.T)

    def compute_penalty(self, reference: Array) -> IndexPenalty:
        """B, V and each predictor's column of W have a precision. The biases have the precision 1."""
        hidden_groups = np.tile(np.append(2 + np.arange(self.p), -1), self.unit_count)
        groups = np.append(np.repeat([0, 1], [self.p, self.unit_count]), hidden_groups)
        return compute_relative_penalty(
            self, reference, self._split_parameters(np.arange(self.theta.size))[1], groups
        )

    def compute_step_scales(self) -> Array:
        hidden, outputs = self.layers
        return np.append(
            np.ones(hidden.size), np.sqrt((outputs**2).sum(axis=1) / self.p).repeat(outputs.shape[1])
        )

    def to_state(self) -> State:
        return super().to_state() | {"p": self.p, "unit_count": self.unit_count}


@dataclass(frozen=True, eq=False)
class NeuralClass(FlexibleClass[NeuralMap]):
    name = "neural"
    unit = "output"
    is_identified = False
    max_column_count = 100

    def extend_map(self, index: NeuralMap | None, context: StartContext) -> list[NeuralMap]:
        """Return the leading outputs of a linear pilot and of a network, and this h with one more output."""
        p, dim, axes = context.x.shape[1], len(context.h), context.pilot.axes
        pilots = [(np.zeros((0, p + 1)), axes)]
        if context.memory.runs_pilot or index is None:
            pilots.append(context.compute_once("network", lambda: train_pilot_network(context)))
        starts = [_create_start(hidden, outputs[: dim + 1], context.x) for hidden, outputs in pilots]
        hidden, outputs = (pilots[0][0], np.zeros((0, p))) if index is None else index.layers
        rows = np.pad(
            np.vstack([axes[dim], context.find_residual_directions(context.x)]), ((0, 0), (0, len(hidden)))
        )
        if index is not None and index.unit_count:
            rows = np.vstack(
                [rows, regress_residuals(index.compute_features(context.x), context.residuals, _START_RIDGE)]
            )
        return starts + [_create_start(hidden, np.vstack([outputs, row]), context.x) for row in rows]

    def project_map(self, index: NeuralMap, context: StartContext) -> NeuralMap:
        return _create_start(index.layers[0], context.principal[:-1] @ index.layers[1], context.x)

    def convert_linear(self, loadings: Array) -> NeuralMap:
        return NeuralMap(loadings.ravel(), p=loadings.shape[1], unit_count=0)

    def describe_map(self, index: NeuralMap, inputs: DescriptionInputs) -> list[Description]:
        (hidden, outputs), scaling = index.layers, inputs.scaling
        gradients = (
            outputs[:, : index.p].T @ inputs.slopes
            + hidden[:, :-1].T @ index.backpropagate_slopes(inputs.x, inputs.slopes)[0]
        )
        energy = (gradients**2).mean(axis=1)
        order = np.argsort(-energy, kind="stable")
        columns = {
            "importance": energy[order] / (energy.sum() + TINY),
            "mean slope": (gradients.mean(axis=1) * np.sign(scaling.scale) * np.ravel(scaling.y_scale)[0])[
                order
            ],
            "rising": (gradients * scaling.scale[:, None] > 0).mean(axis=1)[order],
        }
        caption = (
            f"A network with {index.unit_count} tanh units. Slopes are those of the fit, per standard "
            "deviation of the predictor. Importance is its share of their mean square, and rising is the "
            "share of rows where its slope is positive."
        )
        return [
            Description("Importance of the predictors", [inputs.names[j] for j in order], columns, caption)
        ]


def _create_start(hidden: Array, outputs: Array, x: Array) -> NeuralMap:
    """Return a start with these layers and its outputs whitened."""
    p, unit_count = x.shape[1], len(hidden)
    by_input = np.minimum(
        (unit_count + 1) / ((hidden[:, :-1] ** 2).sum(axis=0) + 1 / p), _MAX_INITIAL_PRECISION
    )
    precision = np.maximum(np.append([p, unit_count * _OUTPUT_PRECISION], by_input), 1.0)
    start = NeuralMap(np.append(hidden, outputs), precision, p=p, unit_count=unit_count)
    return replace(start, theta=np.append(hidden, compute_whitener(start.transform(x[:500])) @ outputs))
