"""The plot of risks shows the table of risks, the full-rank risk and the choice."""

import numpy as np
from numpy.testing import assert_allclose

import adrstats as adr
from tests.plotting.artists import get_intervals, get_line, get_tick_labels


def test_risks_show_the_table_the_tolerance_and_the_choice(single_fit):
    (left, right), risks = single_fit.plot_risks().axes, single_fit.risks
    expected = risks.cv_risk.to_numpy() + np.outer([0, -1, 1], risks.cv_se)
    assert_allclose(get_intervals(left.containers[0]), expected)
    assert_allclose(get_line(left, "chosen: ℓ = 1").ravel(), [1, risks.cv_risk[1]])
    assert_allclose(get_line(left, "full rank, CV ± s.e.")[1], single_fit.full_rank_risk.cv_risk)
    criterion = get_line(right, "criterion")[1]
    assert_allclose(criterion, risks.criterion - risks.criterion.min())
    assert np.argmax(criterion <= get_line(right, "tolerance")[1, 0]) == single_fit.dim == 1


def test_a_tolerance_on_the_risk_is_in_the_units_of_the_response(data):
    result = adr.fit("one ~ a + b", data[:120], select="cv")
    excess = get_line(result.plot_risks(), "tolerance")[1, 0] - result.risks.cv_risk.min()
    assert 0 < excess < result.risks.cv_se[0] * 1.2


def test_tests_show_their_pvalues_and_level(data):
    result = adr.fit("one ~ a + b", data[:120], select="test")
    ax = result.plot_risks().axes[1]
    assert_allclose(get_line(ax, "p-value")[1], np.maximum(result.risks.pvalue, 1e-8))
    assert_allclose(get_line(ax, "level")[1], 0.05)


def test_the_threshold_rule_marks_the_empirical_risk(data):
    result = adr.fit("one ~ a + b", data[:60], select="threshold", link=adr.Holder(constant=1))
    assert_allclose(get_line(result.plot_risks(), "chosen: ℓ = 1").ravel(), [1, result.risks.risk[1]])


def test_a_gap_between_dimensions_is_one_step(data):
    result = adr.fit("two ~ a + b + c", data[:100], index="full")
    ax = result.plot_risks().axes[0]
    assert [label for label in get_tick_labels(ax.xaxis) if label] == ["0", "3"]
    assert_allclose(get_line(ax, "fixed: ℓ = 3").ravel(), [1, result.risks.cv_risk[3]])
