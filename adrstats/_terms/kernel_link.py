"""The default link: a penalised smooth in a kernel basis."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from adrstats._terms.kernel_basis import KernelBasis
from adrstats._terms.kernels import KERNELS, LINEAR
from adrstats._typing import Array, State

# A basis is called too small when the link uses more than this share of it.
_MAX_USED_SHARE = 0.85


@dataclass(frozen=True, eq=False)
class KernelLink:
    name = "kernel"

    basis: KernelBasis
    coef: Array  #: (width, K)
    log_penalty: Array  #: (blocks, K), or (blocks, 1) if the outputs share it
    edf: Array

    @property
    def width(self) -> int:
        return self.basis.width

    @property
    def is_straight(self) -> bool:
        return self.basis.kernel == LINEAR

    @property
    def is_saturated(self) -> bool:
        _, k, m = self.basis.centers.shape
        return bool(m and self.edf.max() > _MAX_USED_SHARE * (k + m) * self.coef.shape[1])

    def compute_terms(self, h: Array) -> Array:
        return self.basis.compute_terms(self.coef, self.basis.evaluate_kernel(h)).swapaxes(0, 1)

    def compute_slopes(self, h: Array) -> Array:
        return self.basis.compute_slopes(self.coef, self.basis.evaluate_kernel(h))

    def compute_basis(self, h: Array, excess: Array | None) -> tuple[Array, Array]:
        kernel, features = self.basis.evaluate_kernel(h), np.empty((self.width, h.shape[1]))
        self.basis.fill_features(features, kernel)
        if excess is not None:
            # The link continues along its trend, and so does its uncertainty.
            blocks, k, m = self.basis.centers.shape
            features.reshape(blocks, k + m, -1)[:, :k] += self.basis.metric @ excess.reshape(blocks, k, -1)
        return features, self.basis.compute_slopes(self.coef, kernel)

    def compute_penalty(self) -> Array:
        """Return the ridge on each coefficient, (width, K)."""
        return expand_penalty(self.basis, self.log_penalty, self.coef.shape[1])

    def describe_basis(self) -> str:
        label = KERNELS[self.basis.kernel].label
        if self.is_straight:
            return label
        verdict = "too small" if self.is_saturated else "large enough"
        size = self.coef.size
        return f"{label} kernel, {self.edf.sum():.1f} effective df; its basis of {size} is {verdict}"

    def to_state(self) -> State:
        return {
            "kernel": self.basis.kernel,
            "metric": self.basis.metric,
            "centers": self.basis.centers,
            "has_fixed_metric": self.basis.has_fixed_metric,
            "coef": self.coef,
            "log_penalty": self.log_penalty,
            "edf": self.edf,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        basis = KernelBasis(state["kernel"], state["metric"], state["centers"], state["has_fixed_metric"])
        return cls(basis, state["coef"], state["log_penalty"], state["edf"])


def expand_penalty(basis: KernelBasis, log_penalty: Array, output_count: int) -> Array:
    """Return the ridge on each coefficient, (width, K), from the log penalty of each block."""
    ridge = np.exp(log_penalty).repeat(sum(basis.centers.shape[1:]), axis=0)
    return ridge if ridge.shape[1] == output_count else ridge.repeat(output_count, axis=1)
