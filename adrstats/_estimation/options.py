"""The options of a fit that do not concern its data, checked once."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from adrstats._checks import check_choice, check_integer
from adrstats._errors import ADRError
from adrstats._families import resolve_family
from adrstats._families.base import Family
from adrstats._index_maps import resolve_index_class
from adrstats._index_maps.base import IndexClass
from adrstats._parallel import TaskRunner
from adrstats._selection.dimension_search import Plan
from adrstats._selection.links import LinkSettings, Smooth, resolve_link
from adrstats._selection.method import Method
from adrstats._selection.rules import Evidence, Rule, resolve_rule
from adrstats._solvers.irls import Likelihood

type Strategy = Literal["auto", "ensemble"]


@dataclass(frozen=True)
class Options:
    index: IndexClass | Strategy
    dim: int | None
    max_dim: int | None
    select: Rule
    link: LinkSettings | None  #: None for the rule's default
    sparse: bool | None  #: None for "auto"
    family: Family  #: as it was given, before it saw the response
    excludes_outliers: bool
    seed: int
    runner: TaskRunner

    def to_keywords(self) -> dict[str, Any]:
        """Return the keywords from which `check_options` makes these options again."""
        return {
            "index": self.index,
            "dim": self.dim,
            "max_dim": self.max_dim,
            "select": self.select,
            "link": self.link or "smooth",
            "sparse": "auto" if self.sparse is None else self.sparse,
            "family": self.family,
            "outliers": "auto" if self.excludes_outliers else "keep",
            "random_state": self.seed,
            "n_jobs": self.runner.n_jobs,
            "progress": self.runner.progress,
        }

    def create_method(self, index_class: IndexClass, likelihood: Likelihood) -> Method:
        plan = Plan(index_class, likelihood, dim=self.dim, max_dim=self.max_dim, sparse=self.sparse)
        return Method(plan, self.select.resolve_link(self.link))


def resolve_seed(random_state: Any) -> int:
    """Return an integer from which every random choice follows. None draws a fresh one."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(4), "little")
    return check_integer("random_state", random_state)


def _resolve_switch(name: str, value: Any) -> bool | None:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if value is None or (isinstance(value, str) and value == "auto"):
        return None
    raise ADRError(f"{name} must be 'auto', True or False, not {value!r}.")


def resolve_runner(n_jobs: Any, progress: Any, default: TaskRunner | None = None) -> TaskRunner:
    """Return the runner for these keywords. With a `default`, None stands for its value."""
    if default is not None:
        n_jobs, progress = (
            default.n_jobs if n_jobs is None else n_jobs,
            default.progress if progress is None else progress,
        )
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ADRError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
    return TaskRunner(None if n_jobs is None else int(n_jobs), _resolve_switch("progress", progress))


def check_options(
    *,
    index: Any,
    dim: Any,
    max_dim: Any,
    select: Any,
    link: Any,
    sparse: Any,
    family: Any,
    outliers: Any,
    random_state: Any,
    n_jobs: Any,
    progress: Any,
) -> Options:
    settings = resolve_link(link)
    options = Options(
        index if isinstance(index, str) and index in ("auto", "ensemble") else resolve_index_class(index),  # type: ignore[arg-type]
        None if dim is None else check_integer("dim", dim),
        None if max_dim is None else check_integer("max_dim", max_dim),
        resolve_rule(select),
        None if isinstance(link, str) and settings == Smooth() else settings,
        _resolve_switch("sparse", sparse),
        resolve_family(family),
        check_choice("outliers", outliers, ("auto", "keep")) == "auto",
        resolve_seed(random_state),
        resolve_runner(n_jobs, progress),
    )
    index_class = options.index if isinstance(options.index, IndexClass) else None
    if options.index == "ensemble" and (
        options.dim is not None or options.select != Evidence() or not settings.is_differentiable
    ):
        raise ADRError(
            "index='ensemble' weights smooth fits of several dimensions, so it takes no dim=, select= or "
            "Hölder "
            "link. max_dim= bounds its members."
        )
    if options.dim is not None and options.select != Evidence():
        raise ADRError("dim fixes the dimension and select chooses it: give only one of them.")
    if options.dim is not None and options.max_dim is not None and options.dim > options.max_dim:
        raise ADRError(f"dim={dim} is above max_dim={max_dim}.")
    if options.sparse and index_class is not None and index_class.screening == "never":
        raise ADRError("sparse=True cannot drop predictors from this index class, which needs them all.")
    options.select.check_class(index_class)
    options.select.resolve_link(options.link)
    return options
