"""The registry of response families. A new family is one file and one entry here."""

from typing import Any

lazy from statsmodels.genmod import families

from adrstats._errors import ADRError
from adrstats._families.base import Family
from adrstats._families.beta import Beta
from adrstats._families.cox import Cox
from adrstats._families.gaussian import Gaussian
from adrstats._families.glm import GLM, Binomial, Count, create_glm
from adrstats._families.glm_sources import NAMED_SOURCES, create_source
from adrstats._families.location_scale import LocationScale
from adrstats._families.multinomial import Multinomial
from adrstats._families.multivariate import Multivariate
from adrstats._families.negative_binomial import NegativeBinomial
from adrstats._families.ordinal import Ordinal
from adrstats._families.quantile import Quantile
from adrstats._families.student_t import StudentT
from adrstats._families.tweedie import Tweedie

#: The families that ``family=`` names and that need no settings.
_NAMED_FAMILIES = (
    Gaussian,
    Multinomial,
    Ordinal,
    Cox,
    NegativeBinomial,
    Tweedie,
    Beta,
    StudentT,
    LocationScale,
)

FAMILIES: frozendict[str, type[Family]] = frozendict(
    {kind.name: kind for kind in (*_NAMED_FAMILIES, Multivariate, Quantile, GLM, Count, Binomial)}
)


def resolve_family(family: Any) -> Family:
    """Return the family for a name, a `Quantile` or a statsmodels family."""
    if isinstance(family, Family):
        return family
    name = family.lower() if isinstance(family, str) else ""
    if name in FAMILIES and FAMILIES[name] in _NAMED_FAMILIES:
        return FAMILIES[name]()
    if name in NAMED_SOURCES:
        return create_glm(NAMED_SOURCES[name])
    if isinstance(family, type) and issubclass(family, families.Family):
        family = family()
    if not isinstance(family, families.Family):
        names = ", ".join(
            map(repr, ["gaussian", *NAMED_SOURCES, *(kind.name for kind in _NAMED_FAMILIES[1:])])
        )
        raise ADRError(
            f"family must be one of {names}, adr.Quantile(q) or a statsmodels family, not {family!r}."
        )
    if isinstance(family, families.Gaussian) and isinstance(family.link, families.links.Identity):
        return Gaussian()
    return create_glm(create_source(family))
