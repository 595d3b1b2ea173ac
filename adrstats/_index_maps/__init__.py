"""The registry of index classes. A new class is one file and one entry here."""

from adrstats._errors import ADRError
from adrstats._index_maps.additive import AdditiveClass, AdditiveMap
from adrstats._index_maps.base import IndexClass, IndexMap
from adrstats._index_maps.custom import CustomClass, CustomMap, Index
from adrstats._index_maps.full_rank import FullRankClass, FullRankMap
from adrstats._index_maps.linear import LinearClass, LinearMap, SingleClass
from adrstats._index_maps.neural import NeuralClass, NeuralMap
from adrstats._index_maps.projection_pursuit import ProjectionPursuitClass, RidgeSumMap
from adrstats._index_maps.quadratic import QuadraticClass, QuadraticMap
from adrstats._index_maps.subset import SubsetClass, SubsetMap
from adrstats._index_maps.warped import WarpedClass, WarpedMap

#: The classes that reduce the dimension, from the simplest to the most flexible.
REDUCING_CLASSES: tuple[type[IndexClass], ...] = (
    SingleClass,
    AdditiveClass,
    SubsetClass,
    LinearClass,
    ProjectionPursuitClass,
    WarpedClass,
    QuadraticClass,
    NeuralClass,
)
_NAMED_CLASSES: tuple[type[IndexClass], ...] = (*REDUCING_CLASSES, FullRankClass)
INDEX_CLASSES = frozendict({kind.name: kind for kind in _NAMED_CLASSES})
INDEX_MAPS: frozendict[str, type[IndexMap]] = frozendict(
    {
        kind.name: kind
        for kind in (
            LinearMap,
            RidgeSumMap,
            AdditiveMap,
            SubsetMap,
            WarpedMap,
            QuadraticMap,
            NeuralMap,
            FullRankMap,
            CustomMap,
        )
    }
)


def resolve_index_class(index: object) -> IndexClass:
    """Return the class that ``index=`` names."""
    if isinstance(index, IndexClass):
        return index
    if isinstance(index, Index):
        return CustomClass.from_user(index)
    if isinstance(index, type) and issubclass(index, Index):
        raise ADRError(f"index must be an instance: write index={index.__name__}().")
    if isinstance(index, str) and index in INDEX_CLASSES:
        return INDEX_CLASSES[index]()
    names = ", ".join(map(repr, [*INDEX_CLASSES, "auto", "ensemble"]))
    raise ADRError(f"index must be one of {names} or an adr.Index, not {index!r}.")
