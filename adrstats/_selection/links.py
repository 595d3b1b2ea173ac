"""The values of ``link=``, and the search that each of them makes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar

import numpy as np

from adrstats._checks import check_choice, check_integer, check_number
from adrstats._data.sample import Sample
from adrstats._errors import ADRError
from adrstats._selection.adjustment import search_adjusted
from adrstats._selection.dimension_search import Plan
from adrstats._selection.full_rank import search_full_rank
from adrstats._selection.holder_path import search_holder_path
from adrstats._selection.link_search import LinkSearch
from adrstats._solvers.model import Model, Path
from adrstats._terms.holder_link import HolderLink
from adrstats._terms.kernel_link import KernelLink
from adrstats._terms.kernels import SMOOTH_KERNELS

# A fit's cost is cubic in the number of centres.
_MAX_BASIS_SIZE = 3000
# The Hölder program has a constraint for each pair of rows. At this many a fit with its summary takes
# minutes.
_MAX_HOLDER_ROWS = 4000
# Outside this range, in standard deviations, the solver's rounding swamps the link or its constraints.
_HOLDER_RANGE = (1e-6, 1e6)
# A link is said to interpolate when its degrees of freedom pass this share of the rows.
_INTERPOLATING_SHARE = 0.75


@dataclass(frozen=True)
class LinkSettings(ABC):
    """The fields are plain values."""

    kind: ClassVar[str]
    #: Whether its fits can be linearised, and so have standard errors. Other links are tested by smooth
    # refits.
    is_differentiable: ClassVar[bool]

    def check_plan(self, plan: Plan, row_count: int) -> None:
        """Refuse what the link cannot fit, before any work is done."""
        return

    def configure_plan(self, plan: Plan) -> Plan:
        return plan

    @abstractmethod
    def search_path(self, sample: Sample, plan: Plan) -> Path: ...

    def describe_link(self, model: Model) -> str:
        return model.link.describe_basis()

    @abstractmethod
    def list_notes(self, model: Model) -> list[str]:
        """Return notes for the summary, where the fit suggests other settings."""


@dataclass(frozen=True)
class Smooth(LinkSettings):
    """Settings of the smooth link. Whatever is left out is chosen by marginal likelihood.

    Parameters
    ----------
    k : int, optional
        The number of basis functions in each smooth, from 3 to 3,000. It is cut to the number of rows.
    penalty : float, optional
        The ridge penalty: the noise's variance over the link's prior variance.
    kernel : {"gaussian", "matern52", "matern32"}, optional
        The link's smoothness, from infinitely differentiable to once.
    reweight : bool
        Whether to weight the rows by the noise's variance, where that plainly follows the mean.

    Examples
    --------
    >>> import adrstats as adr
    >>> cars = adr.datasets.load("auto_mpg")
    >>> adr.fit("mpg ~ weight + model_year", cars, dim=1, link=adr.Smooth(k=8)).dim
    1
    """

    kind = "smooth"
    is_differentiable = True

    k: int | None = None
    penalty: float | None = None
    kernel: str | None = None
    reweight: bool = True

    def __post_init__(self) -> None:
        if self.k is not None and check_integer("k", self.k, 3) > _MAX_BASIS_SIZE:
            raise ADRError(f"k must be at most {_MAX_BASIS_SIZE:,}, not {self.k:,}.")
        if self.penalty is not None:
            check_number("penalty", self.penalty, 1e-9, 1e12)
        if self.kernel is not None:
            check_choice("kernel", self.kernel, SMOOTH_KERNELS)
        if not isinstance(self.reweight, bool):
            raise ADRError(f"reweight must be True or False, not {self.reweight!r}.")

    def configure_plan(self, plan: Plan) -> Plan:
        return replace(plan, link=LinkSearch(self.k, self.penalty, self.kernel), reweights=self.reweight)

    def search_path(self, sample: Sample, plan: Plan) -> Path:
        return search_adjusted(sample, plan) if plan.index_class.has_path else search_full_rank(sample, plan)

    def list_notes(self, model: Model) -> list[str]:
        link = model.link
        if not isinstance(link, KernelLink) or not link.is_saturated:
            return []
        count = min(2 * link.basis.centers.shape[2], _MAX_BASIS_SIZE)
        return [f"The link uses nearly all of its basis. Try link=adr.Smooth(k={count})."]


def check_exponent(beta: object) -> float:
    """Return a Hölder exponent. Above 1, only constants would be in the ball."""
    if isinstance(beta, bool) or not isinstance(beta, Real) or not 0 < float(beta) <= 1:
        raise ADRError(f"beta must be a number above 0 and at most 1, not {beta!r}.")
    return float(beta)


@dataclass(frozen=True)
class Holder(LinkSettings):
    """Least squares over all links with ``|g(u) - g(v)| <= constant |u - v|^beta``, for at most 4,000 rows.

    u is the index, whitened to have identity covariance. g is in standard deviations of the response, or on
    the scale of the linear predictor for other families, whose loss takes the place of squared error.
    With ``index="additive"`` or ``"ppr"`` each term is in the ball. The constraint holds at new points too.

    Parameters
    ----------
    beta : float
        The exponent, above 0 and at most 1. With 1 the link is Lipschitz.
    constant : float, optional
        By default it is cross-validated. One constant serves every dimension.
    bound : float, optional
        The most that g may depart from the intercept of the fit at dimension 0: the response's mean.

    Examples
    --------
    >>> import adrstats as adr
    >>> cars = adr.datasets.load("auto_mpg")
    >>> result = adr.fit("mpg ~ weight + model_year", cars, dim=1, link=adr.Holder(constant=1.5))
    >>> round(result.rsquared, 2)
    0.87
    """

    kind = "holder"
    is_differentiable = False

    beta: float = 1
    constant: float | None = None
    bound: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "beta", check_exponent(self.beta))
        for name in ("constant", "bound"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check_number(name, value, *_HOLDER_RANGE))

    def check_plan(self, plan: Plan, row_count: int) -> None:
        subject, likelihood = "The Hölder link, which select='threshold' uses too,", plan.likelihood
        if row_count > _MAX_HOLDER_ROWS:
            raise ADRError(
                f"{subject} takes at most {_MAX_HOLDER_ROWS:,} rows, and there are {row_count:,}. "
                "Fit a subsample, or use the default link and rule."
            )
        if likelihood.is_coupled or likelihood.family.output_count > 1:
            cause = "A random intercept" if likelihood.random else f"The {likelihood.family.label} family"
            raise ADRError(
                f"{subject} needs one output and a loss that is a sum over the rows. {cause} does not allow "
                "that. Use the default link and rule."
            )
        if not plan.index_class.has_path:
            raise ADRError(f"{subject} cannot fit index={plan.index_class.name!r}. Use index='subset'.")

    def search_path(self, sample: Sample, plan: Plan) -> Path:
        return search_holder_path(sample, plan, self.beta, self.constant, self.bound)

    def describe_link(self, model: Model) -> str:
        return model.link.describe_basis() + (
            "; the constant is cross-validated" if self.constant is None else ""
        )

    def list_notes(self, model: Model) -> list[str]:
        link, notes = model.link, []
        assert isinstance(link, HolderLink)
        if model.df > _INTERPOLATING_SHARE * link.width:
            notes.append("The link nearly interpolates the rows, so judge the fit by its CV risk.")
        if count := np.isclose(np.abs(link.values), link.ball.height).any(axis=0).sum():
            notes.append(f"The link is at its bound for {count:,} of {link.width:,} rows.")
        return notes


LINK_SETTINGS: frozendict[str, type[LinkSettings]] = frozendict(
    {kind.kind: kind for kind in (Smooth, Holder)}
)


def resolve_link(link: object) -> LinkSettings:
    """Return the settings that ``link=`` names."""
    return (
        link if isinstance(link, LinkSettings) else LINK_SETTINGS[check_choice("link", link, LINK_SETTINGS)]()
    )
