"""The variance function and the link of a generalised linear family.

statsmodels' objects supply them in general. The three families that ``family=`` names are computed here,
since importing statsmodels takes longer than a small fit.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, gammaln, logit, xlog1py, xlogy
lazy from statsmodels.genmod import families

from adrstats._errors import StorageError
from adrstats._typing import Array, State

_FAMILY_SETTINGS = frozendict(NegativeBinomial=("alpha",), Tweedie=("var_power", "eql"))
_LINK_SETTINGS = frozendict(Power=("power",), NegativeBinomial=("alpha",))


class GLMSource(ABC):
    """Each method takes and returns one value for each row, at unit weight."""

    #: The name of the statsmodels family that this is, or derives from.
    kind: str
    #: The class names of the family and of the link.
    label: str
    link_label: str
    #: The family's fixed parameters, by statsmodels' names.
    settings: frozendict[str, Any] = frozendict()
    is_log_link = False
    is_logit_link = False
    #: Whether the link is a power other than 1, whose inverse is not one-to-one below 0.
    is_power_link = False

    @abstractmethod
    def apply_link(self, mean: Array) -> Array: ...

    @abstractmethod
    def invert_link(self, eta: Array) -> Array: ...

    @abstractmethod
    def differentiate_link(self, mean: Array) -> Array:
        """Return d eta / d mean."""

    @abstractmethod
    def compute_variance(self, mean: Array) -> Array: ...

    @abstractmethod
    def compute_deviance(self, y: Array, mean: Array) -> Array: ...

    @abstractmethod
    def compute_log_densities(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        """Return each row's log likelihood under these prior weights."""

    def to_state(self) -> State:
        return {
            "family": {"name": self.label, "settings": {}},
            "link": {"name": self.link_label, "settings": {}},
        }


class _BinomialLogit(GLMSource):
    kind = label = "Binomial"
    link_label = "Logit"
    is_logit_link = True

    def apply_link(self, mean: Array) -> Array:
        return logit(mean)

    def invert_link(self, eta: Array) -> Array:
        return expit(eta)

    def differentiate_link(self, mean: Array) -> Array:
        return 1 / self.compute_variance(mean)

    def compute_variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def compute_deviance(self, y: Array, mean: Array) -> Array:
        return 2 * np.maximum(xlogy(y, y / mean) + xlogy(1 - y, (1 - y) / (1 - mean)), 0.0)

    def compute_log_densities(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        """The weights are the numbers of trials."""
        successes, total = np.round(weights * y), np.round(weights)
        logs = gammaln(total + 1) - gammaln(successes + 1) - gammaln(total - successes + 1)
        return logs + xlogy(successes, mean) + xlogy(total - successes, 1 - mean)


class _LogLinkSource(GLMSource):
    link_label = "Log"
    is_log_link = True

    def apply_link(self, mean: Array) -> Array:
        return np.log(mean)

    def invert_link(self, eta: Array) -> Array:
        return np.exp(eta)

    def differentiate_link(self, mean: Array) -> Array:
        return 1 / mean


class _PoissonLog(_LogLinkSource):
    kind = label = "Poisson"

    def compute_variance(self, mean: Array) -> Array:
        return mean

    def compute_deviance(self, y: Array, mean: Array) -> Array:
        return 2 * np.maximum(xlog1py(y, (y - mean) / mean) - (y - mean), 0.0)

    def compute_log_densities(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        return weights / scale * (xlogy(y, mean) - mean - gammaln(y + 1))


class _GammaLog(_LogLinkSource):
    kind = label = "Gamma"

    def compute_variance(self, mean: Array) -> Array:
        return mean * mean

    def compute_deviance(self, y: Array, mean: Array) -> Array:
        return 2 * np.maximum((y - mean) / mean - np.log(y / mean), 0.0)

    def compute_log_densities(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        shape = weights / scale
        return shape * (np.log(shape * y / mean) - y / mean) - gammaln(shape) - np.log(y)


#: By the names that ``family=`` takes.
NAMED_SOURCES: frozendict[str, GLMSource] = frozendict(
    binomial=_BinomialLogit(), poisson=_PoissonLog(), gamma=_GammaLog()
)


class StatsmodelsSource(GLMSource):
    """A statsmodels family, or a subclass of one."""

    def __init__(self, family: Any) -> None:
        self.family, link = family, family.link
        self.kind = next(each for each in type(family).__mro__ if _is_from_statsmodels(each)).__name__
        self.label, self.link_label = type(family).__name__, type(link).__name__
        self.settings = frozendict({key: getattr(family, key) for key in _FAMILY_SETTINGS.get(self.kind, ())})
        self.is_log_link = isinstance(link, families.links.Log)
        self.is_logit_link = type(link) is families.links.Logit
        self.is_power_link = isinstance(link, families.links.Power) and link.power != 1

    @cached_property
    def _named(self) -> GLMSource | None:
        """The same distribution under its usual link. Its deviance is faster, and clips no ratio."""
        return NAMED_SOURCES.get(self.kind.lower())

    def apply_link(self, mean: Array) -> Array:
        return self.family.link(mean)

    def invert_link(self, eta: Array) -> Array:
        return self.family.link.inverse(eta)

    def differentiate_link(self, mean: Array) -> Array:
        return self.family.link.deriv(mean)

    def compute_variance(self, mean: Array) -> Array:
        return self.family.variance(mean)

    def compute_deviance(self, y: Array, mean: Array) -> Array:
        return self._named.compute_deviance(y, mean) if self._named else self.family.resid_dev(y, mean) ** 2

    def compute_log_densities(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        if self._named:
            return self._named.compute_log_densities(y, mean, weights, scale)
        return self.family.loglike_obs(y, mean, var_weights=weights, scale=scale)

    def to_state(self) -> State:
        link = self.family.link
        for kind in (type(self.family), type(link)):
            if not _is_from_statsmodels(kind) or kind.__name__ == "CDFLink":
                raise StorageError(
                    f"Cannot save {kind.__name__!r}: only statsmodels' named families and links are saved."
                )
        link_settings = {key: getattr(link, key) for key in _LINK_SETTINGS.get(self.link_label, ())}
        return {
            "family": {"name": self.label, "settings": dict(self.settings)},
            "link": {"name": self.link_label, "settings": link_settings},
        }


def _is_from_statsmodels(kind: type) -> bool:
    return kind.__module__.startswith("statsmodels.")


def _find_named_source(label: str, link_label: str) -> GLMSource | None:
    source = NAMED_SOURCES.get(label.lower())
    return source if source is not None and (source.label, source.link_label) == (label, link_label) else None


def create_source(family: Any) -> GLMSource:
    """Return the source for a statsmodels family. One that has a name gives the same fit as that name."""
    source = StatsmodelsSource(family)
    if _is_from_statsmodels(type(family)) and _is_from_statsmodels(type(family.link)):
        return _find_named_source(source.label, source.link_label) or source
    return source


def decode_source(state: State) -> GLMSource:
    """Return the source that `GLMSource.to_state` described."""
    family, link = state["family"], state["link"]
    return _find_named_source(family["name"], link["name"]) or StatsmodelsSource(
        getattr(families, family["name"])(
            getattr(families.links, link["name"])(**link["settings"]), check_link=False, **family["settings"]
        )
    )
