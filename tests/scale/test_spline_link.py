"""The tensor spline, its prior and its sums, against SciPy, finite differences and dense algebra."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from scipy.interpolate import NdBSpline

from adrstats._linalg.banded import BorderedMatrix
from adrstats._solvers.penalty_tuning import measure_spline_penalties
from adrstats._terms.kernel_basis import KernelBasis
from adrstats._terms.kernels import SMOOTH_KERNELS
from adrstats._terms.spline_grid import SplineGrid
from adrstats._terms.spline_link import SplineLink
from adrstats._terms.spline_prior import PriorMatrices, SplinePrior


@pytest.fixture(params=[(12,), (9, 8), (8, 7, 7)], ids=str)
def link(request):
    """A random spline whose warped coordinates run from -1 to 1."""
    shape, rng = request.param, np.random.default_rng(0)
    dim = len(shape)
    axes = np.eye(dim) + 0.2 * rng.normal(size=(dim, dim))
    grid = SplineGrid(axes, np.full(dim, 0.1), np.full(dim, -1.0), 2 / (np.array(shape) - 3), shape)
    kernel = KernelBasis(SMOOTH_KERNELS[0], np.eye(dim)[None], rng.normal(size=(1, dim, 4)))
    prior = SplinePrior(PriorMatrices(grid, kernel), np.append(rng.uniform(-8, -6, dim), [0.5, -1.0]))
    return SplineLink(prior, rng.normal(size=(grid.size, 1)), np.ones(1))


def draw_index(grid, row_count=500):
    """Return warped coordinates inside the grid, and their index."""
    warped = np.random.default_rng(1).uniform(-0.999, 0.999, (len(grid.shape), row_count))
    return warped, np.linalg.solve(grid.axes, np.sinh(warped) + grid.origin[:, None])


def test_values_equal_scipys(link):
    grid = link.grid
    warped, h = draw_index(grid)
    knots = tuple(
        -1 + step * np.arange(-3, size + 1) for step, size in zip(grid.step, grid.shape, strict=True)
    )
    expected = NdBSpline(knots, link.coef.reshape(grid.shape), 3)(warped.T)
    assert_allclose(link.compute_terms(h)[0, 0], expected, atol=1e-12)
    assert_allclose(link.compute_basis(h, None)[0].T @ link.coef[:, 0], expected, atol=1e-12)


def test_slopes_equal_finite_differences(link):
    _, h = draw_index(link.grid)
    shifts = 1e-6 * np.eye(len(h))[:, :, None]
    expected = [
        (link.compute_terms(h + shift) - link.compute_terms(h - shift))[0, 0] / 2e-6 for shift in shifts
    ]
    assert_allclose(link.compute_slopes(h)[0], expected, atol=1e-7)


def test_missing_index_gives_a_missing_value(link):
    _, h = draw_index(link.grid, 3)
    h[0, 1] = np.nan
    assert np.isnan(link.compute_terms(h)[0, 0]).tolist() == [False, True, False]


def test_interpolation_reproduces_cubics(link):
    grid = link.grid

    def compute_cubic(h):
        warped = np.arcsinh(grid.axes @ h - grid.origin[:, None])
        return np.prod(warped**3 - warped**2 + 1, axis=0, keepdims=True)

    spline, (_, h) = (
        SplineLink(link.prior, grid.interpolate_functions(compute_cubic), link.edf),
        draw_index(grid),
    )
    assert_allclose(spline.compute_terms(h)[0], compute_cubic(h), atol=1e-10)


def test_cell_sums_equal_dense_products(link):
    grid, (_, h) = link.grid, draw_index(link.grid)
    h = h[:, np.argsort(grid.find_corners(h))]
    cells, others = grid.locate_rows(h), np.random.default_rng(2).normal(size=(2, h.shape[1]))
    stencil, cross = grid.create_stencil(), np.zeros((grid.size, 2))
    grid.accumulate_cells(cells.corners, cells.products, np.vstack([cells.products, others]), stencil, cross)
    basis, gram = link.compute_basis(h, None)[0].toarray(), grid.convert_stencil(stencil).toarray()
    assert_allclose(gram, basis @ basis.T, atol=1e-12)
    assert_allclose(cross, basis @ others.T, atol=1e-12)
    assert not np.triu(gram + link.compute_penalty(), grid.bandwidth + 1).any()


def test_profiled_penalty_is_the_inverse_of_the_prior_covariance(link):
    prior, features = link.prior, link.prior.matrices.features
    precision = prior.precision.toarray()
    expected = np.linalg.inv(np.linalg.inv(precision) + features @ features.T / prior.weights[-1])
    assert_allclose(precision - prior.downdate @ prior.downdate.T, expected, atol=1e-8)
    assert_allclose(precision @ (link.coef[:, 0] - link.prior_coef), expected @ link.coef[:, 0], atol=1e-8)
    assert_allclose(prior.apply_power(-1.0, precision), np.eye(len(precision)), atol=1e-9)


def test_penalty_statistics_equal_dense_ones(link):
    prior, grid, features = link.prior, link.grid, link.prior.matrices.features
    basis = link.compute_basis(draw_index(grid, 3000)[1], None)[0]
    gram, width = (basis @ basis.T).toarray(), features.shape[1]
    banded = sparse.csr_array(gram) + prior.precision
    matrix = BorderedMatrix(banded, np.zeros((grid.size, 1)), np.eye(1), grid.bandwidth, prior.downdate)
    statistics = measure_spline_penalties(prior, matrix, link.coef[:, 0])

    # The parameters of the dense form are the kernel's coefficients and then the departure.
    penalties = [
        linalg.block_diag(np.zeros((width, width)), weight * penalty.toarray())
        for weight, penalty in zip(prior.weights, prior.matrices.penalties, strict=False)
    ]
    penalties.append(np.diag(prior.weights[-1] * (np.arange(width + grid.size) < width)))
    design, total = np.hstack([features, np.eye(grid.size)]), sum(penalties)
    removed = np.linalg.inv(total) - np.linalg.inv(design.T @ gram @ design + total)
    coef = np.concatenate(prior.split_coefficients(link.coef[:, 0]))
    gradients = np.array(penalties) @ coef
    assert_allclose(statistics.squares, gradients @ coef, rtol=1e-8)
    assert_allclose(statistics.information, gradients @ removed @ gradients.T, rtol=1e-5, atol=1e-7)
    dfs = np.array([np.vdot(removed, penalty) for penalty in penalties])
    assert_allclose(statistics.dfs[-1], dfs[-1], rtol=1e-6)
    assert_allclose(statistics.dfs, dfs, rtol=0.15, atol=1.0)  # the traces are estimated from random probes


def test_state_and_pickle_keep_the_link_without_its_matrices(link):
    size, expected = len(pickle.dumps(link)), link.prior_coef
    assert len(pickle.dumps(link)) == pytest.approx(size, rel=0.05)
    for copy in (SplineLink.from_state(link.to_state()), pickle.loads(pickle.dumps(link))):
        assert_allclose(copy.prior_coef, expected)
