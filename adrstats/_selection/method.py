"""All that turns rows into a path of fits. Folds and resamples repeat it."""

from dataclasses import dataclass, replace
from typing import Any

from adrstats._data.sample import Sample
from adrstats._errors import ADRError
from adrstats._selection.adjustment import adjust_sample, restore_path
from adrstats._selection.dimension_search import Plan
from adrstats._selection.links import LinkSettings, Smooth
from adrstats._selection.search import complete_path, resume_support, search_path
from adrstats._selection.support import is_too_wide
from adrstats._solvers.model import Path


@dataclass(frozen=True)
class Method:
    plan: Plan
    link: LinkSettings

    def replace_plan(self, **changes: Any) -> Method:
        return replace(self, plan=replace(self.plan, **changes))

    def fix_dim(self, dim: int) -> Method:
        return self.replace_plan(dim=dim, max_dim=None)

    @property
    def smooth(self) -> Method:
        """This method, or its counterpart with the smooth link if its own fits cannot be linearised."""
        return self if self.link.is_differentiable else Method(self.plan, Smooth())

    def get_dim_limit(self, p: int) -> int:
        """Return the largest ℓ that can be fitted with p predictors, whatever may be chosen."""
        return self.plan.index_class.get_dim_limit(p) if p else 0

    def check_problem(self, row_count: int, p: int) -> None:
        """Refuse a problem of this size, before any work is done."""
        index_class, dim = self.plan.index_class, self.plan.dim or 0
        self.link.check_plan(self.plan, row_count)
        if p > (index_class.max_column_count or p):
            raise ADRError(
                f"index={index_class.name!r} takes at most {index_class.max_column_count} predictor "
                f"columns, and the formula has {p:,}. Move factors to linear=, or find the predictors that "
                "matter with index='sdr', sparse=True."
            )
        if dim > (limit := replace(self.plan, dim=None, max_dim=None).get_max_dim(p)):
            raise ADRError(
                f"dim={dim} is too large: with {p} predictor columns, index={index_class.name!r} has at "
                f"most {limit}."
            )

    def search_path(self, sample: Sample) -> Path:
        return self.link.search_path(sample, self.link.configure_plan(self.plan))

    def _resume_search(self, sample: Sample, path: Path, start_dim: int, depth: int) -> Path:
        """Return the fits through `depth`, with the path's adjustment and from its fits through `start_dim`.

        With a negative `start_dim`, not even the path's predictors are taken over.
        """
        plan = replace(self.link.configure_plan(self.plan), min_fitted_dim=depth)
        if not self.link.is_differentiable or not plan.index_class.has_path:
            return self.link.search_path(sample, plan)
        eta = sample.offset if path.adjustment.variance is None else path.best.predict_eta(sample)
        adjusted = adjust_sample(sample, path.adjustment, eta)
        if start_dim < 0 or is_too_wide(sample.take_columns(path.best.columns)):
            resumed = search_path(adjusted, plan).path
        else:
            support = resume_support(
                adjusted, replace(plan, runs_pilot=start_dim < max(path.dim, 1)), path, start_dim
            )
            resumed = complete_path(support, refines=start_dim < path.dim).path
        return restore_path(resumed, sample, path.adjustment)

    def refit_fold(self, sample: Sample, path: Path, depth: int) -> Path:
        """Return the fits through `depth` to most of the path's rows. Only its decisive optima serve as
        starts.
        """
        return self._resume_search(sample, path, path.decisive_dim, depth)

    def extend_path(self, sample: Sample, path: Path, depth: int) -> Path:
        """Return the path with the fits through `depth` that its search did not need."""
        if depth in path.models:
            return path
        longer = self._resume_search(sample, path, max(path.models), depth)
        shared = max(dim for dim in longer.models if dim <= path.dim and dim in path.models)
        shift = path.criteria[shared] - longer.criteria[shared]
        added = [dim for dim in longer.models if dim <= depth and dim not in path.models]
        dims = sorted([*path.models, *added])
        criteria = {dim: longer.criteria[dim] + shift for dim in added} | path.criteria
        models = longer.models | path.models
        return replace(
            path, models={dim: models[dim] for dim in dims}, criteria={dim: criteria[dim] for dim in dims}
        )
