"""Unordered classes, by the multinomial logit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import helmert

from adrstats._data.sample import Sample
from adrstats._errors import DataError
from adrstats._families.classes import ClassFamily
from adrstats._families.hessian import Derivatives
from adrstats._typing import Array, State

#: A step of the solver is cubic in the number of classes.
MAX_CLASS_COUNT = 30


@dataclass(frozen=True, eq=False)
class Multinomial(ClassFamily):
    """The outputs are orthonormal contrasts of the log probabilities, so no class is a reference."""

    name = "multinomial"
    label = "multinomial"
    link_name = "logit"
    response_kind = "nominal"
    has_shared_penalty = True
    offset_pattern = None

    #: The position of each class in the contrasts. It follows the data, so that reordering the levels leaves
    #: even the rounding as it was.
    ranks: Array | None = None

    @property
    def output_count(self) -> int:
        return self.level_count - 1

    @cached_property
    def _contrasts(self) -> Array:
        return helmert(self.level_count)[:, slice(None) if self.ranks is None else self.ranks]

    @property
    def reported_outputs(self) -> Array:
        """The log odds of each class against the first."""
        return (self._contrasts[:, 1:] - self._contrasts[:, :1]).T

    def get_output_labels(self, response_labels: Sequence[object]) -> list[object]:
        return list(response_labels[1:])

    def validate_response(self, y: Array, label: str) -> None:
        if self.level_count > MAX_CLASS_COUNT:
            raise DataError(
                f"The response {label!r} has {self.level_count:,} classes, and a multinomial fit takes "
                f"at most {MAX_CLASS_COUNT}. Merge the rare ones."
            )

    def compute_probe(self, y: Array) -> Array:
        """Return the size of each row's class, which does not depend on the order of the levels."""
        return np.bincount(y.astype(int))[y.astype(int)].astype(float)

    def initialize_shape(self, sample: Sample) -> Self:
        first_rows = np.unique(np.append(sample.y, range(self.level_count)), return_index=True)[1]
        return replace(self, ranks=np.argsort(np.argsort(first_rows)))

    def _compute_log_probabilities(self, eta: Array) -> Array:
        """Return them as (classes, n)."""
        logits = self._contrasts.T @ eta.T
        logits -= logits.max(axis=0)
        return logits - np.log(np.exp(logits).sum(axis=0))

    def compute_mean(self, eta: Array) -> Array:
        return np.exp(self._compute_log_probabilities(eta)).T

    def compute_mean_jacobian(self, eta: Array) -> Array:
        probabilities = self.compute_mean(eta)
        return probabilities[:, :, None] * (self._contrasts.T - (probabilities @ self._contrasts.T)[:, None])

    def compute_derivatives(self, sample: Sample, eta: Array) -> Derivatives:
        logs, codes, contrasts = self._compute_log_probabilities(eta), sample.y.astype(int), self._contrasts
        probabilities = np.exp(logs)
        mean = contrasts @ probabilities
        covariance = (contrasts[:, None] * contrasts) @ probabilities - mean[:, None] * mean
        covariance += 1e-10 * np.eye(len(mean))[:, :, None]
        loss = -2 * float(sample.weights @ logs[codes, np.arange(len(codes))])
        return Derivatives(loss, sample.weights * (contrasts[:, codes] - mean), sample.weights * covariance)

    def to_state(self) -> State:
        return {"level_count": self.level_count, "ranks": self.ranks}
