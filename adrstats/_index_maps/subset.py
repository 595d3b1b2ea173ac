"""A joint smooth of ℓ of the predictors."""

from dataclasses import dataclass

import numpy as np

from adrstats._data.sample import get_spaced_rows
from adrstats._index_maps.base import Description, DescriptionInputs, get_coordinate_names
from adrstats._index_maps.columns import ColumnClass, ColumnMap, compute_subset_cost, get_reported_order
from adrstats._index_maps.context import StartContext
from adrstats._index_maps.scan import ScoreScan, compute_polynomials, orthonormalize_sets, squash_values
from adrstats._linalg.dense import TINY
from adrstats._typing import Array

# Each free entry of the link's ℓ × ℓ metric costs what a parameter does in Akaike's criterion.
_ENTRY_COST = 2.0
# A predictor is monotone if this share of its slope's absolute size has one sign.
_MONOTONE_SHARE = 0.95
# All pairs of columns are scanned, on as many rows as so many multiplications allow, and at least on these.
_PAIR_WORK, _MIN_ROWS = 1_000_000_000, 2000
# Products of cubics, and products of three, are sought among only so many columns, which bounds their cost.
_PRODUCT_DEGREE, _CURVED_POOL_SIZE, _TRIPLE_POOL_SIZE = 3, 60, 25
# Noise passes the cost of a group of columns by this much in a few scans of a hundred, which only cost time.
_CHANCE_MARGIN = 6.0


@dataclass(frozen=True, eq=False)
class SubsetMap(ColumnMap):
    name = "subset"

    def compute_choice_cost(self, p: int) -> float:
        return super().compute_choice_cost(p) + _ENTRY_COST * self.dim * (self.dim + 1) / 2


@dataclass(frozen=True, eq=False)
class SubsetClass(ColumnClass):
    name = "subset"
    is_universal = True
    map_type = SubsetMap

    def propose_larger(self, index: ColumnMap | None, context: StartContext) -> list[ColumnMap]:
        """Return the columns with the highest marginal or joint score, and pure interactions."""
        scan = ScoreScan(context)
        gains = np.maximum(scan.compute_smooth_gains(context.x.T), _compute_joint_gains(scan, context))
        # Each column costs a joint smooth more than the last did, so ℓ at most doubles in a step.
        if batch := self.add_batch(index, gains, context, len(context.h)):
            return batch
        starts = self.add_columns(index, gains)
        used = starts[0].columns[:-1]
        for group in _find_interactions(context):
            if new_count := len(np.setdiff1d(group, used)):
                context.expect_dim(len(used) + new_count)
                if len(group) <= len(used) + 1:
                    # The last to enter make room: on the way to a pure interaction they came by chance.
                    starts.append(
                        self.create_map([*used[~np.isin(used, group)][: len(used) + 1 - len(group)], *group])
                    )
        return list({frozenset(start.columns): start for start in starts}.values())

    def describe_index(self, index: ColumnMap, inputs: DescriptionInputs) -> list[Description]:
        order = get_reported_order(inputs.view)
        columns = index.columns[order]
        slopes = inputs.slopes[order] * np.sign(inputs.scaling.scale[columns])[:, None]
        energy = np.mean(slopes**2, axis=1) + TINY
        rising_shares = np.maximum(slopes, 0).sum(axis=1) / (np.abs(slopes).sum(axis=1) + TINY)
        # Between neighbours in one predictor, its slope changes only through the others.
        sorted_slopes = np.take_along_axis(
            slopes, np.argsort(inputs.x.T[columns], axis=1, kind="stable"), axis=1
        )
        table = {
            "index": get_coordinate_names(index.dim),
            "share": energy / energy.sum(),
            "interaction": np.minimum(np.mean(np.diff(sorted_slopes) ** 2, axis=1) / 2 / energy, 1.0).round(
                2
            ),
            "shape": [
                "increasing"
                if share > _MONOTONE_SHARE
                else "decreasing"
                if share < 1 - _MONOTONE_SHARE
                else "both ways"
                for share in rising_shares
            ],
        }
        caption = (
            "A share is the predictor's relative importance, by its mean squared partial derivative. "
            "Interaction is the part of that which depends on the others: 0 if it only adds, 1 if it only "
            "multiplies."
        )
        return [Description("Predictors in use", [inputs.names[j] for j in columns], table, caption)]


def _compute_joint_gains(scan: ScoreScan, context: StartContext) -> Array:
    """Return what each column promises through its products with the columns in use."""
    if not len(context.h):
        return np.full(context.x.shape[1], -np.inf)
    partners = np.vstack([np.ones(len(context.x)), squash_values(context.h), context.slopes[0]])
    parts = scan.split_variables(context.x.shape[1], len(partners))
    return np.concatenate(
        [scan.compute_gains(squash_values(context.x.T[part, None]) * partners) for part in parts]
    )


def _find_interactions(context: StartContext) -> list[Array]:
    """Return the pair and the triple of columns whose product the residuals follow best, if beyond chance."""
    row_count, p = context.x.shape
    rows = get_spaced_rows(
        row_count, max(_PAIR_WORK // max(p, _PRODUCT_DEGREE * _CURVED_POOL_SIZE) ** 2, _MIN_ROWS)
    )
    scan = ScoreScan(context, rows)
    polynomials = orthonormalize_sets(compute_polynomials(squash_values(context.x[rows].T), _PRODUCT_DEGREE))
    # A product of predictors shows in the residuals' size even where it leaves their mean alone.
    pool = np.argsort(-(polynomials[:, 1] @ np.abs(scan.scores).sum(axis=0)), kind="stable")
    linear, curved, few = polynomials[:, 0], pool[:_CURVED_POOL_SIZE], pool[:_TRIPLE_POOL_SIZE]
    found = []
    if p >= 2:
        pairs = [
            _find_best_product(scan, linear, np.arange(p)),
            _find_best_product(
                scan, polynomials[curved].reshape(-1, polynomials.shape[2]), curved.repeat(_PRODUCT_DEGREE)
            ),
        ]
        found.append(max(pairs, key=lambda pair: pair[0]))
    if p >= 3:
        triples = []
        for k, column in enumerate(few[:-2]):
            gain, pair = _find_best_product(scan, linear[few[k + 1 :]], few[k + 1 :], linear[column])
            triples.append((gain, np.append(pair, column)))
        found.append(max(triples, key=lambda triple: triple[0]))
    return [
        group
        for gain, group in found
        if gain > compute_subset_cost(p, len(group)) + _CHANCE_MARGIN * len(scan.scores)
    ]


def _find_best_product(
    scan: ScoreScan, features: Array, owners: Array, factor: Array | float = 1.0
) -> tuple[float, Array]:
    """Return the largest z² of the residuals on factor × f_i × f_j, and the `owners` of i and j."""
    factor, squares = factor * scan.roots, features**2
    best = -1.0, owners[:2]
    for part in scan.split_variables(len(features), max(len(features) // len(scan.roots), 1)):
        later = slice(part.start, None)
        gains = sum(((features[part] * (factor * scores)) @ features[later].T) ** 2 for scores in scan.scores)
        gains /= (squares[part] * factor**2) @ squares[later].T + 1e-12
        gains[owners[part, None] == owners[later]] = -1.0
        i, j = np.unravel_index(gains.argmax(), gains.shape)
        if gains[i, j] > best[0]:
            best = float(gains[i, j]), np.sort([owners[part][i], owners[later][j]])
    return best
