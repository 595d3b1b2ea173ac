"""The table of rules for choosing the dimension."""

from adrstats._checks import check_choice
from adrstats._selection.base import Choice, Decision, Rule
from adrstats._selection.rules import CrossValidation, Evidence, SequentialTest
from adrstats._selection.threshold import Threshold

__all__ = ["RULES", "Choice", "CrossValidation", "Decision", "Evidence", "Rule", "SequentialTest", "as_rule"]

RULES: dict[str, type[Rule]] = {
    kind.kind: kind for kind in (Evidence, CrossValidation, SequentialTest, Threshold)
}


def as_rule(select: object) -> Rule:
    """The rule that ``select=`` names."""
    return select if isinstance(select, Rule) else RULES[check_choice("select", select, RULES)]()
