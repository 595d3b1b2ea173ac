"""The table of `plot_risks`."""

from contextlib import suppress

from adrstats._errors import Unavailable
from adrstats._plotting.tables import RiskTable
from adrstats._results.fitted import Fitted
from adrstats._results.plot_tables.selection import describe_member
from adrstats._results.tables import create_risk_table


def tabulate_risks(fitted: Fitted) -> RiskTable:
    """Return the risks, with the cross-validated ones that the fit has or can compute."""
    estimate, decision, full_rank = fitted.estimate, fitted.estimate.decision, None
    try:
        risks = create_risk_table(fitted)
    except Unavailable:
        risks = create_risk_table(fitted, cross_validated=False)
    if fitted.design.index.terms and estimate.index_class.has_path and "cv_risk" in risks:
        with suppress(Unavailable):
            full_rank = fitted.risk_unit * estimate.get_full_rank_risk()[:2]
    is_chosen = estimate.method.plan.dim is None and estimate.index_class.has_path
    return RiskTable(
        risks,
        estimate.family.risk_label,
        estimate.path.dim,
        decision.label,
        decision.limit * (fitted.risk_unit if decision.is_risk else 1.0) if is_chosen else None,
        decision.is_risk,
        full_rank,
        describe_member(fitted),
    )
