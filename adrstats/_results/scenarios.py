"""The fit averaged over rows in which some of the data's variables are changed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from adrstats._data.sample import get_spaced_rows
from adrstats._errors import ADRError, DataError
from adrstats._estimation.estimate import Estimate
from adrstats._formula import format_names, is_partitioned, read_columns
from adrstats._inference.posterior import Posterior, needs_direct_effects
from adrstats._inference.predictor import Estimates, PointPredictor, Points, Predictor
from adrstats._results.fitted import Fitted
from adrstats._results.scales import resolve_effect_scale
from adrstats._typing import Array

#: Effects are averaged over at most this many of the fitted rows. The error of that sample is added.
MAX_AVERAGED_ROWS = 20_000
# The shares of the rows in the groups are one dense matrix, of at most this many cells.
_MAX_GROUP_CELLS = 40_000_000
# A derivative's step, in standard deviations. It balances the link's curvature against its rounding.
_STEP = 1e-5
# A design column that moves this many of its standard deviations in one step has jumped, as I(age > 65) does.
_JUMP = 0.05


def list_variables(fitted: Fitted) -> list[str]:
    """Return the columns of the data that the index and the linear terms use."""
    design = fitted.design
    used = {
        name
        for names in design.get_column_variables("index") + design.get_column_variables("linear")
        for name in names
    }
    return [name for name in design.variables if name in used]


def check_variables(fitted: Fitted, variables: Sequence[str] | str | None) -> list[str]:
    known = list_variables(fitted)
    names = known if variables is None else [variables] if isinstance(variables, str) else list(variables)
    if unknown := [name for name in names if name not in known]:
        raise ADRError(
            f"{unknown[0]!r} is not a variable of the fit, whose variables are {format_names(known)}."
        )
    return names


def get_levels(fitted: Fitted, name: str) -> tuple[Any, ...] | None:
    """Return the values of a factor, or of a variable of 0 and 1, with the reference first."""
    design = fitted.design
    if name in design.factor_variables:
        return design.get_variable_levels(name)
    is_indicator = any(
        block.categorical[block.columns.index(name)]
        for block in (design.index, design.linear)
        if name in block.columns
    )
    return (0, 1) if is_indicator else None


def is_in_factor(fitted: Fitted, name: str) -> bool:
    """Return whether a variable enters a categorical column of the design, as in ``factor(round(x))``."""
    design = fitted.design
    return any(
        is_categorical and name in names
        for block, variables in (
            (design.index, design.get_column_variables("index")),
            (design.linear, design.get_column_variables("linear")),
        )
        for is_categorical, names in zip(block.categorical, variables, strict=True)
    )


def format_value(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _get_effect_posterior(member: Estimate) -> Posterior:
    if member.path.refined is not None or not needs_direct_effects(
        member.model, member.unit_count or member.row_count
    ):
        return member.get_posterior(is_relaxed=True)
    return member.compute_once(
        "effect_posterior direct",
        lambda: member.equations.add_direct_effects().create_posterior(is_relaxed=True),
    )


class Scenarios:
    """Averages over `new` or the fitted rows, with their prior weights, within the groups of `by`."""

    def __init__(
        self,
        fitted: Fitted,
        new: Any,
        by: Any,
        which: str | None,
        max_row_count: int = MAX_AVERAGED_ROWS,
        has_errors: bool = True,
    ) -> None:
        estimate, self.fitted, self.design, self._new = (
            fitted.estimate,
            fitted,
            fitted.design.without_offset(),
            new,
        )
        self.scale, self._unsampled_share = resolve_effect_scale(fitted, which), 0.0
        has_errors = has_errors and fitted.has_intervals
        self.predictor = (
            Predictor([(weight, _get_effect_posterior(member)) for weight, member in estimate.members])
            if has_errors
            else PointPredictor(fitted.get_members())
        )
        if new is None:
            data, rows = estimate.require_data(), fitted.encode_rows(None)
            self._positions, weights = (
                np.sort(data.order[0][get_spaced_rows(len(data.sample), max_row_count)]),
                data.raw.weights,
            )
            points, self._unsampled_share = (
                fitted.create_points(rows, self._positions),
                1 - len(self._positions) / estimate.row_count,
            )
        else:
            if is_partitioned(new):
                raise ADRError("new must be in memory to be averaged over. Pass a sample of it.")
            rows, weights = (
                (self.design if fitted.has_exposure else fitted.design).encode(new),
                fitted.design.encode_weights(new),
            )
            self._positions, points = np.flatnonzero(rows.complete), fitted.create_points(rows)
        self.points = points._replace(offset=np.zeros_like(points.offset)) if fitted.has_exposure else points
        self.weights = (
            np.ones(len(self._positions)) if weights is None else np.nan_to_num(weights[self._positions])
        )
        if not self.weights.any():
            raise DataError("new has no complete row of positive weight to average over.")
        self.groups, self.shares = self._split_groups(by)

    @cached_property
    def frame(self) -> pd.DataFrame:
        frame = (
            self.fitted.require_rows().frame
            if self._new is None
            else read_columns(self._new, self.design.kinds)
        )
        return frame if len(frame) == len(self._positions) else frame.iloc[self._positions]

    def _read_group(self, name: str) -> Any:
        data, positions = self._new, self._positions
        if data is None and self.fitted.data is not None and not is_partitioned(self.fitted.data):
            data, positions = self.fitted.data, self.fitted.require_rows().positions[positions]
        if name in (frame := self.frame if data is None else read_columns(data, [name]).iloc[positions]):
            return frame[name].array
        raise DataError(
            f"by={name!r} is not a column of the rows that are averaged over. Pass data that have it as new=."
        )

    def _split_groups(self, by: Any) -> tuple[pd.Index | None, Array]:
        if by is None:
            return None, (self.weights / self.weights.sum())[:, None]
        names = [by] if isinstance(by, str) else by
        if (
            not isinstance(names, list | tuple)
            or not names
            or not all(isinstance(name, str) for name in names)
        ):
            raise ADRError("by must be a column's name, or a list of them.")
        grouped = pd.DataFrame({name: self._read_group(name) for name in names}).groupby(
            list(names), observed=True, dropna=False
        )
        groups, codes = grouped.size().index, grouped.ngroup().to_numpy()
        if len(groups) * len(codes) > _MAX_GROUP_CELLS:
            raise ADRError(
                f"by={by!r} makes {len(groups):,} groups of {len(codes):,} rows. Their product may be at "
                f"most {_MAX_GROUP_CELLS:,}."
            )
        shares = (codes[:, None] == np.arange(len(groups))) * self.weights[:, None]
        return groups, shares / (shares.sum(axis=0) + 1e-300)

    def get_values(self, name: str) -> pd.Series:
        """Return a variable that is not a factor, as floats, dates or durations."""
        values, kind = self.frame[name], self.design.kinds[name]
        return (
            pd.to_datetime(values)
            if kind == "date"
            else pd.to_timedelta(values)
            if kind == "duration"
            else pd.to_numeric(values).astype(float)
        )

    @cached_property
    def _bare_columns(self) -> dict[str, int]:
        """The position in x of each variable that is one untransformed design column and in no other."""
        design, positions, kinds = (
            self.design,
            np.argsort(self.fitted.estimate.scaling.order),
            self.design.kinds,
        )
        by_column = design.get_column_variables("index")
        counts = Counter(
            name for names in by_column + design.get_column_variables("linear") for name in names
        )
        return {
            name: int(positions[j])
            for j, name in enumerate(design.index.columns)
            if by_column[j] == (name,) and counts[name] == 1 and kinds[name] == "number"
        }

    def _encode_changes(self, changes: Mapping[str, Any]) -> tuple[Points, Array]:
        """Return the rows in which the formula is defined with these values, and their mask."""
        scaling = self.fitted.estimate.scaling
        if all(
            name in self._bare_columns and np.asarray(value).dtype.kind in "fiub" and np.isfinite(value).all()
            for name, value in changes.items()
        ):
            x = self.points.x.copy(order="F")
            for name, value in changes.items():
                j = self._bare_columns[name]
                x[:, j] = (np.asarray(value, float) - scaling.center[j]) / scaling.scale[j]
            return self.points._replace(x=x), np.ones(len(x), bool)
        frame = self.frame.copy(deep=False)
        for name, value in changes.items():
            frame[name] = value.array if isinstance(value, pd.Series) else value
        rows = self.design.encode(frame)
        points = self.points.take_rows(rows.complete)._replace(
            x=scaling.transform_x(rows.x), z=scaling.transform_z(rows.z)
        )
        return points, rows.complete

    def change_variables(self, changes: Mapping[str, Any]) -> Points:
        """Return the rows with these values, each one value or one for each row."""
        points, is_defined = self._encode_changes(changes)
        if not is_defined.all():
            raise DataError(
                f"With the new values of {format_names(list(changes))}, a term of the formula has no value "
                "in "
                f"{np.sum(~is_defined):,} rows."
            )
        return points

    def _choose_steps(self, name: str) -> tuple[pd.Series, Array, float]:
        """Return a variable one step away, each step's sign, and its size, in days for a time."""
        values = self.get_values(name)
        reference = values if self.fitted.rows is None else self.fitted.rows.frame[name]
        # The largest values step back, so that none leaves the range in which the terms are defined.
        if self.design.kinds[name] in ("date", "duration"):
            step = pd.Timedelta(
                seconds=max(round(_STEP * (reference.max() - reference.min()).total_seconds()), 1)
            )
            signs = np.where((values == values.max()).to_numpy(), -1, 1)
            return values + signs * step, signs, step / pd.Timedelta(days=1)
        size = _STEP * (float(np.nanstd(reference)) or float(values.abs().max()) or 1.0)
        signs = np.where(values.to_numpy() + size > reference.max(), -1, 1)
        return values + signs * size, signs, size

    def step_variable(self, name: str) -> tuple[Points, float] | None:
        """Return the rows a small step ahead in a variable, and that step, or None if it has no slope."""
        scaling = self.fitted.estimate.scaling
        if (j := self._bare_columns.get(name)) is not None:
            x = self.points.x.copy(order="F")
            x[:, j] += _STEP * np.sign(scaling.scale[j])
            return self.points._replace(x=x), _STEP * abs(scaling.scale[j])
        values, signs, size = self._choose_steps(name)
        try:
            moved, unmixer = self.change_variables({name: values}), np.linalg.inv(scaling.z_matrix)
        except DataError:  # the step makes a new level, as in factor(day %% 7), or leaves a term's domain
            return None
        units = np.hypot.reduce(unmixer, axis=0, initial=0.0)
        changes = signs[:, None] * np.hstack(
            [moved.x - self.points.x, (moved.z - self.points.z)[:, 1:] @ (unmixer / units)]
        )
        changes[np.abs(changes) > _JUMP] = 0.0
        if np.abs(changes).max() < 1e-6 * _STEP:
            return None
        by_x, by_z = np.hsplit(changes, [moved.x.shape[1]])
        return self.points._replace(
            x=self.points.x + by_x,
            z=self.points.z + np.pad(by_z * units @ scaling.z_matrix, ((0, 0), (1, 0))),
        ), size

    def compute_average(self, points: Points) -> tuple[Estimates, Array]:
        """Return the average in each group, (G, C), and the rows' own values, in the user's units."""
        estimates, values = self.predictor.estimate_averages(points, self.scale.function, self.shares)
        return self.scale.convert_estimates(estimates), self.scale.center + self.scale.factor * values

    def compute_defined_average(self, changes: Mapping[str, Any]) -> tuple[Estimates, Array]:
        """Return `compute_average` with these values, over the rows in which the formula is then defined."""
        points, is_defined = self._encode_changes(changes)
        shares, values = self.shares[is_defined], np.full((len(is_defined), len(self.scale.columns)), np.nan)
        estimates, values[is_defined] = self.predictor.estimate_averages(
            points, self.scale.function, shares / shares.sum(axis=0)
        )
        return self.scale.convert_estimates(estimates), self.scale.center + self.scale.factor * values

    @cached_property
    def observed(self) -> tuple[Estimates, Array]:
        return self.compute_average(self.points)

    def compute_sampling_errors(self, values: Array) -> Array:
        """Return the error, (G, C), of averaging per-row values over only a sample of the fitted rows."""
        if not self._unsampled_share:
            return np.zeros((self.shares.shape[1], values.shape[1]))
        values = np.where(np.isnan(values), np.nan_to_num(values).mean(axis=0), values)
        centered = values - (self.shares > 0) @ (self.shares.T @ values)
        return np.sqrt(self._unsampled_share * (self.shares**2).T @ centered**2)
