"""From rows and options to an `Estimate`."""

from dataclasses import replace

import numpy as np

from adrstats._data.folds import FOLD_COUNT, MAX_CROSS_VALIDATED_ROWS
from adrstats._data.sample import BatchSource, Sample
from adrstats._errors import ADRError, DataError
from adrstats._estimation.data import Data
from adrstats._estimation.estimate import Estimate, Stack
from adrstats._estimation.options import Options
from adrstats._estimation.outliers import Outlier, fit_without_outliers
from adrstats._families.base import Family
from adrstats._index_maps.base import IndexClass
from adrstats._index_maps.linear import LinearClass
from adrstats._inference.predictor import Points, predict_eta
from adrstats._parallel import SERIAL_RUNNER, numerical_context
from adrstats._progress import track_progress
from adrstats._selection.large_sample import BOUNDED_SAMPLE_SIZE, get_search_rows, refine_path, search_large
from adrstats._selection.method import Method
from adrstats._selection.rules import Choice, Evidence
from adrstats._selection.stacking import Stacking, cross_fit_classes, stack_classes
from adrstats._selection.successive_halving import choose_class
from adrstats._solvers.irls import Likelihood
from adrstats._solvers.model import Model
from adrstats._solvers.problem import fit_intercept
from adrstats._terms.random_intercept import RandomIntercepts

# The members of a large sample's ensemble are chosen on this many rows.
_STACKING_ROWS = 5000


def check_data(data: Data) -> None:
    """Refuse what the family cannot combine with."""
    family, raw = data.family, data.raw
    if raw.random_codes is not None and family.output_count > 1:
        raise ADRError(
            f"A random intercept needs a family with one linear predictor, and the {family.label} family has "
            f"{family.output_count}. Use groups= for clustered standard errors."
        )
    if raw.offset is not None and family.offset_pattern is None:
        raise ADRError(
            f"An offset has no meaning in the {family.label} family, which has no single linear "
            "predictor to add it to."
        )
    if data.partitions is not None and family.is_coupled:
        raise ADRError(
            f"The {family.label} family needs all the rows at once. Load the columns that the fit "
            "uses into memory, with .compute() or .collect()."
        )
    if raw.groups is not None and (count := int(raw.groups.max()) + 1) < FOLD_COUNT:
        raise DataError(
            f"groups has only {count} distinct values. Folds and clustered errors need at least {FOLD_COUNT}."
        )


def create_method(data: Data, options: Options, level_counts: tuple[int, ...]) -> Method:
    """Return the method with starting values that suit the rows and the random intercepts' levels."""
    family, random = data.family.initialize_shape(data.sample), None
    if level_counts:  # each factor's variance starts at that of one row's noise
        random = RandomIntercepts(
            level_counts, np.full(len(level_counts), np.log(fit_intercept(data.sample, family)[1][0]))
        )
    index_class = options.index if isinstance(options.index, IndexClass) else LinearClass()
    return options.create_method(index_class.bind_scaling(data.scaling), Likelihood(family, random))


def _is_large(source: BatchSource, method: Method) -> bool:
    return len(source) > MAX_CROSS_VALIDATED_ROWS and not method.plan.likelihood.is_coupled


def _choose_dim(source: BatchSource, method: Method, options: Options) -> Choice:
    if not _is_large(source, method):
        return options.select.choose_dim(
            source.sample_rows(len(source)), method, options.seed, options.runner
        )
    if options.select == Evidence():
        return Evidence.describe_path(search_large(source, method))
    rows = get_search_rows(source.sample_rows(BOUNDED_SAMPLE_SIZE), MAX_CROSS_VALIDATED_ROWS)
    choice = options.select.choose_dim(rows, method, options.seed, options.runner)
    return Choice(search_large(source, method.fix_dim(choice.path.dim)), choice.decision)


def _stack_members(source: BatchSource, method: Method, options: Options) -> tuple[Stacking, int]:
    """Return the stacking, with its members fitted to all the rows, and the rows on which it chose them."""
    if not _is_large(source, method):
        return stack_classes(
            cross_fit_classes(source.sample_rows(len(source)), method, options.seed, options.runner)
        ), len(source)
    rows = get_search_rows(source.sample_rows(BOUNDED_SAMPLE_SIZE), _STACKING_ROWS)
    stacking = stack_classes(cross_fit_classes(rows, method, options.seed, options.runner))
    members = [
        member._replace(path=refine_path(source, member.method, member.path, rows))
        for member in stacking.members
    ]
    return stacking._replace(members=members), len(rows)


def _estimate_stack_family(stacking: Stacking, sample: Sample) -> Family:
    if not stacking.family.has_shape:
        return stacking.family
    members = [(member.weight, member.path.final) for member in stacking.members]
    return stacking.family.estimate_shape(
        sample,
        predict_eta(members, Points.from_sample(sample)),
        sum(weight * model.df for weight, model in members),
    )


def _fit_ensemble(data: Data, options: Options, method: Method) -> Estimate:
    (stacking, row_count), members = _stack_members(data.source, method, options), []
    for member in stacking.members:
        index_class = member.method.plan.index_class
        own = replace(
            options,
            index=index_class,
            dim=member.path.dim,
            max_dim=None,
            sparse=None if index_class.screening == "never" else options.sparse,
        )
        members.append(Estimate.from_choice(own, index_class, data, Evidence.describe_path(member.path)))
    weights, risks = (
        np.array([member.weight for member in stacking.members]),
        np.array([member.risk for member in stacking.members]),
    )
    estimate = replace(
        members[0],
        options=options,
        cache={},
        stack=Stack(members, weights, risks, _estimate_stack_family(stacking, data.sample), row_count),
    )
    estimate.stacking = stacking
    estimate.get_validation_scores()
    return estimate


def _fit_rows(data: Data, options: Options, level_counts: tuple[int, ...]) -> Estimate:
    method, comparison = create_method(data, options, level_counts), None
    if options.index == "ensemble":
        return _fit_ensemble(data, options, method)
    if options.index == "auto":
        method.link.check_plan(method.plan, len(data))
        index_class, comparison = choose_class(data.sample, method, options.seed, options.runner)
        method = method.replace_plan(index_class=index_class)
    method.check_problem(len(data), data.raw.x.shape[1])
    return Estimate.from_choice(
        options, method.plan.index_class, data, _choose_dim(data.source, method, options), comparison
    )


def fit_estimate(
    data: Data, options: Options, level_counts: tuple[int, ...]
) -> tuple[Estimate, list[Outlier]]:
    """Return the fit, and the rows that it excluded."""
    with numerical_context(), track_progress("Fitting", options.runner.progress):
        if options.excludes_outliers and data.raw.x.shape[1] and data.partitions is None:
            return fit_without_outliers(data, lambda rows: _fit_rows(rows, options, level_counts))
        return _fit_rows(data, options, level_counts), []


def refit_members(
    options: Options, method: Method, sample: Sample
) -> tuple[list[tuple[float, Model]], Family]:
    """Return the weighted models that the whole of a fit, with all its choices, makes of other rows."""
    options = replace(options, runner=SERIAL_RUNNER)
    if options.index == "ensemble":
        stacking = _stack_members(sample, method, options)[0]
        return [(member.weight, member.path.final) for member in stacking.members], _estimate_stack_family(
            stacking, sample
        )
    if options.index == "auto":
        method = method.replace_plan(index_class=choose_class(sample, method, options.seed, SERIAL_RUNNER)[0])
    model = _choose_dim(sample, method, options).path.final
    return [(1.0, model)], model.family
