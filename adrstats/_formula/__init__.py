"""The formula layer: from a formula and a data frame to arrays and names."""

from adrstats._formula.aliasing import find_independent_columns
from adrstats._formula.binding import get_caller_namespace
from adrstats._formula.block import ColumnBlock
from adrstats._formula.building import build_design
from adrstats._formula.design import Design
from adrstats._formula.messages import format_names
from adrstats._formula.partitions import (
    PartitionedRows,
    build_partitioned_design,
    is_partitioned,
    map_partitions,
)
from adrstats._formula.response_syntax import ResponseKind, has_survival_response
from adrstats._formula.rows import NewRows, Rows
from adrstats._formula.serialization import decode_function, decode_value, encode_function, encode_value
from adrstats._formula.source import read_columns, read_frame
from adrstats._formula.update import update_formula

__all__ = [
    "ColumnBlock",
    "Design",
    "NewRows",
    "PartitionedRows",
    "ResponseKind",
    "Rows",
    "build_design",
    "build_partitioned_design",
    "decode_function",
    "decode_value",
    "encode_function",
    "encode_value",
    "find_independent_columns",
    "format_names",
    "get_caller_namespace",
    "has_survival_response",
    "is_partitioned",
    "map_partitions",
    "read_columns",
    "read_frame",
    "update_formula",
]
