"""Find aliased columns: constants, and linear combinations of earlier columns."""

from collections.abc import Iterator

import numpy as np

from adrstats._typing import Array

ALIASING_TOLERANCE = 1e-7  # the smallest residual norm of a kept column, relative to its norm, as in R's lm

_EPSILON = float(np.finfo(float).eps)
_SAFE_TOLERANCE = 1e-3  # a relative residual norm that rounding cannot explain, even in a Gram matrix
_ROUNDING_ULPS = 4  # units in the last place by which a stored or derived value may be off
_CHUNK_SIZE = 2**18  # values standardised at a time: 2 MB, which stays in cache
_SUBSAMPLE_STEP = 64  # every 64th row keeps an eighth of a residual's norm, far above _SAFE_TOLERANCE


def is_constant(minimum: Array, maximum: Array) -> Array:
    """Return whether values with these extremes differ only by rounding."""
    magnitude = np.maximum(np.abs(minimum), np.abs(maximum))
    return maximum / 2 - minimum / 2 <= _ROUNDING_ULPS * _EPSILON * magnitude


def find_independent_columns(x: Array) -> Array:
    """Find the columns that are neither constant nor collinear with an intercept and earlier columns.

    Parameters
    ----------
    x : ndarray of shape (n_samples, n_features)
        Finite values.

    Returns
    -------
    ndarray of bool, of shape (n_features,)

    Examples
    --------
    >>> a = np.arange(6.0)
    >>> find_independent_columns(np.column_stack([a, 2 * a + 1, a**2, 0 * a])).tolist()
    [True, False, True, False]
    """
    return find_independent_block_columns(x[:, :0], x, x.min(axis=0), x.max(axis=0))


def find_independent_block_columns(z: Array, x: Array, minimum: Array, maximum: Array) -> Array:
    """Return a mask of the columns to keep in [z, x], whose extremes are `minimum` and `maximum`.

    Columns are taken in order, after an intercept. With at least as many columns as rows, collinearity is
    uninformative, and a column of x is aliased only if it duplicates another or lies in the span of z.
    """
    keep = ~is_constant(minimum, maximum)
    row_count, linear_count = z.shape
    if keep.sum() < 2:
        return keep
    columns = _StandardizedColumns(z, x, minimum, maximum)
    if keep.sum() >= row_count:
        is_linear = np.arange(len(keep)) < linear_count
        keep[is_linear] = columns.find_independent(keep & is_linear)[is_linear]
        keep = columns.find_distinct(keep)
    elif row_count > 2 * _SUBSAMPLE_STEP * keep.sum():
        # More rows cannot shrink a residual, and no standardised value exceeds 2, so this test is sufficient.
        subsample = _StandardizedColumns(z[::_SUBSAMPLE_STEP], x[::_SUBSAMPLE_STEP], minimum, maximum)
        if _has_large_residuals(subsample.compute_gram(keep), 2 * np.sqrt(row_count)):
            return keep
    return columns.find_independent(keep) if keep.sum() < row_count else keep


def _has_large_residuals(gram: Array, norms: Array | float) -> bool:
    try:
        return bool((np.diag(np.linalg.cholesky(gram)) > _SAFE_TOLERANCE * norms).all())
    except np.linalg.LinAlgError:
        return False


class _StandardizedColumns:
    """The columns of [z, x], centred and divided by half their range, in chunks of rows."""

    def __init__(self, z: Array, x: Array, minimum: Array, maximum: Array) -> None:
        self.z, self.x = z, x
        self.scale = np.where(maximum > minimum, maximum / 2 - minimum / 2, 1.0)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.concatenate([z.sum(axis=0), x.sum(axis=0)]) / len(x)
        self.mean = np.where(np.isfinite(mean), mean, minimum / 2 + maximum / 2)
        self.rounding_norms = _ROUNDING_ULPS * _EPSILON * np.sqrt(len(x)) * np.abs(self.mean) / self.scale

    def iterate_chunks(self, mask: Array, chunk_row_count: int | None = None) -> Iterator[Array]:
        linear_count = self.z.shape[1]
        step = chunk_row_count or max(_CHUNK_SIZE // len(mask), 4 * len(mask))
        for start in range(0, len(self.x), step):
            z, x = self.z[start : start + step], self.x[start : start + step]
            chunk = np.concatenate([z.T[mask[:linear_count]], x.T[mask[linear_count:]]]).T
            chunk -= self.mean[mask]
            chunk /= self.scale[mask]
            yield chunk

    def compute_gram(self, mask: Array) -> Array:
        return np.asarray(sum(chunk.T @ chunk for chunk in self.iterate_chunks(mask)))

    def find_independent(self, mask: Array) -> Array:
        """Return `mask` without the columns that are linear combinations of earlier ones."""
        if mask.sum() < 2:
            return mask
        gram = self.compute_gram(mask)
        norms = np.sqrt(np.diag(gram))
        if _has_large_residuals(gram, norms):
            return mask
        # The Gram matrix squares the condition number, so doubtful cases are decided on R of a QR.
        r = np.empty((0, len(gram)))
        for chunk in self.iterate_chunks(mask):
            r = np.asarray(np.linalg.qr(np.vstack([r, chunk]), mode="r"))
        result = mask.copy()
        result[mask] = _select_by_gram_schmidt(r / norms, self.rounding_norms[mask] / norms)
        return result

    def find_distinct(self, mask: Array) -> Array:
        """Return `mask` without the columns of x that lie in the span of z or rescale an earlier column."""
        unit = next(self.iterate_chunks(mask, len(self.x)))
        norms = np.linalg.norm(unit, axis=0)
        unit /= norms
        tolerance = np.clip(2 * self.rounding_norms[mask] / norms, ALIASING_TOLERANCE, _SAFE_TOLERANCE)
        linear_count = int(mask[: self.z.shape[1]].sum())
        keep = np.ones(len(norms), dtype=bool)
        if linear_count:
            basis, others = np.linalg.qr(unit[:, :linear_count])[0], unit[:, linear_count:]
            residual_norms = np.linalg.norm(others - basis @ (basis.T @ others), axis=0)
            keep[linear_count:] = residual_norms > tolerance[linear_count:]
        # Equal columns have equal projections, so only neighbours in that order need comparing.
        direction = np.random.default_rng(0).standard_normal(len(unit))
        projections = np.abs(direction @ unit / np.linalg.norm(direction))
        order = np.argsort(projections)
        starts = np.searchsorted(projections[order], projections - tolerance.max())
        ends = np.searchsorted(projections[order], projections + tolerance.max())
        for j in np.flatnonzero(ends - starts > 1):
            if keep[j]:
                neighbors = order[starts[j] : ends[j]]
                neighbors = neighbors[(neighbors > j) & keep[neighbors]]
                signs = np.sign(unit[:, j] @ unit[:, neighbors])
                distances = np.linalg.norm(unit[:, neighbors] - unit[:, [j]] * signs, axis=0)
                keep[neighbors[distances <= np.maximum(tolerance[neighbors], tolerance[j])]] = False
        result = mask.copy()
        result[mask] = keep
        return result


def _select_by_gram_schmidt(unit: Array, rounding_norms: Array) -> Array:
    """Keep each unit column whose residual on the kept ones is larger than rounding explains."""
    rank, max_rank = 0, min(unit.shape)
    keep = np.zeros(unit.shape[1], dtype=bool)
    basis = np.zeros((max_rank, len(unit)))
    inverse = np.zeros((max_rank, max_rank))  # basis = inverse @ kept columns
    for j, column in enumerate(unit.T):
        spanned = basis[:rank]
        weights = spanned @ column
        residual = column - weights @ spanned
        residual -= (spanned @ residual) @ spanned
        residual_norm = np.linalg.norm(residual)
        coefficients = weights @ inverse[:rank, :rank]
        rounding_norm = rounding_norms[j] + np.abs(coefficients) @ rounding_norms[keep]
        if rank < max_rank and residual_norm > min(max(ALIASING_TOLERANCE, rounding_norm), _SAFE_TOLERANCE):
            basis[rank] = residual / residual_norm
            inverse[rank, : rank + 1] = np.append(-coefficients, 1.0) / residual_norm
            keep[j], rank = True, rank + 1
    return keep
