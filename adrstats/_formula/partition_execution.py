"""Map a function over the partitions of a Dask DataFrame or a Polars LazyFrame, and merge the results."""

import itertools
import math
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import pandas as pd
lazy import dask
lazy import dask.callbacks
lazy import distributed
lazy import narwhals as nw
lazy import polars as pl

from adrstats._errors import DataError
from adrstats._formula.memory import release_free_memory
from adrstats._formula.source import FrameSource, convert_to_pandas, is_dask_frame
from adrstats._progress import track_progress

type ProgressCallback = Callable[[int, int], None]

_CHUNK_ROW_COUNT = 250_000  # 40 MB at 20 columns: large beside a task's overhead, small beside memory
# Each node of the merge tree adds this many children, one at a time. So one running result is held for each
# level of the tree, and a million partitions have only seven levels.
_FAN_IN = 8


def is_partitioned(data: Any) -> bool:
    """Return whether `data` is a Dask DataFrame or a Polars LazyFrame, without importing either library.

    Examples
    --------
    >>> is_partitioned(pd.DataFrame({"x": [1]}))
    False
    """
    if isinstance(data, pd.DataFrame):
        return False
    return is_dask_frame(data) or nw.dependencies.is_polars_lazyframe(data)


def check_partitioned(data: Any) -> None:
    if not is_partitioned(data):
        raise DataError(f"Expected a Dask DataFrame or a Polars LazyFrame, but got {type(data).__name__}.")


def read_header(data: Any) -> FrameSource:
    """Return the names and dtypes of partitioned data, as a source with no rows."""
    if not is_dask_frame(data):
        return FrameSource(pl.DataFrame(schema=data.collect_schema()))
    index = pd.Index([], data.index.dtype, name=data.index.name)
    return FrameSource(pd.DataFrame(index=index, columns=data.columns).astype(data.dtypes))


def map_partitions(
    data: Any, function: Callable[[pd.DataFrame], pd.Series | pd.DataFrame], meta: pd.Series | pd.DataFrame
) -> Any:
    """Apply a function to each partition, lazily.

    Parameters
    ----------
    data : Dask DataFrame or Polars LazyFrame
    function : callable
        Takes a partition as a pandas frame, and returns a Series or DataFrame with the same rows.
    meta : Series or DataFrame
        An empty example of the result, with its names and dtypes.

    Returns
    -------
    Dask Series, Dask DataFrame or Polars LazyFrame
        In a LazyFrame, NaN is null, and a column that is not numeric or boolean is text.

    Examples
    --------
    >>> import polars as pl
    >>> meta = pd.Series(name="y", dtype=float)
    >>> map_partitions(pl.LazyFrame({"x": [1.5]}), lambda frame: 2 * frame.x, meta).collect().to_dicts()
    [{'y': 3.0}]
    """
    check_partitioned(data)
    if is_dask_frame(data):
        return data.map_partitions(function, meta=meta)
    template = pd.DataFrame(meta)

    def convert_to_polars(result: pd.Series | pd.DataFrame) -> pl.DataFrame:
        columns = [
            pl.Series(str(name), values.to_numpy(dtype), nan_to_null=True)
            if dtype.kind in "fiub"
            else pl.Series(
                str(name), values.astype("string").to_numpy(object, na_value=None).tolist(), pl.String
            )
            for (name, dtype), (_, values) in zip(
                template.dtypes.items(), pd.DataFrame(result).items(), strict=True
            )
        ]
        return pl.DataFrame(columns)

    return data.map_batches(
        lambda batch: convert_to_polars(function(convert_to_pandas(batch))),
        schema=convert_to_polars(template).schema,
        streamable=True,
    )


@dataclass(frozen=True)
class _Reduction[T]:
    """A map and an associative merge, in which None is the result of no rows."""

    map_chunk: Callable[[pd.DataFrame], T | None]
    merge_results: Callable[[T, T], T]


def _merge_optional[T](reduction: _Reduction[T], first: T | None, second: T | None) -> T | None:
    if first is None or second is None:
        return second if first is None else first
    return reduction.merge_results(first, second)


def _reduce_partition[T](reduction: _Reduction[T], frame: pd.DataFrame) -> T | None:
    release_free_memory()
    result, chunk_count = None, math.ceil(len(frame) / _CHUNK_ROW_COUNT)
    for k in range(chunk_count):
        chunk = frame.iloc[k * len(frame) // chunk_count : (k + 1) * len(frame) // chunk_count]
        result = _merge_optional(reduction, result, reduction.map_chunk(chunk))
    return result


def _discard_result(result: object) -> None:
    """A task that finishes when a partition does, and that the client can hold without holding the result."""


class PartitionReader:
    """Passes over some columns of partitioned data."""

    def __init__(
        self, data: Any, header: FrameSource, names: list[str], progress: bool | None = False
    ) -> None:
        keys = [header.keys[name] for name in dict.fromkeys(names) if name in header.keys]
        self.is_dask, self.progress = is_dask_frame(data), progress
        self.partitions = data[keys].to_delayed() if self.is_dask else data.select(keys)
        self.batch_count = 0  # of a LazyFrame, known after the first pass

    def reduce_chunks[T](
        self,
        map_chunk: Callable[[pd.DataFrame], T | None],
        merge_results: Callable[[T, T], T],
        on_progress: ProgressCallback | None = None,
    ) -> T | None:
        """Map every non-empty chunk of rows, and merge the results in a fixed order.

        Without `on_progress`, the pass has a progress bar of its own.
        """
        if on_progress is None:
            with track_progress("Sampling the partitions", self.progress, 1) as tracker:
                return self.reduce_chunks(map_chunk, merge_results, tracker.set_count)
        reduction = _Reduction(map_chunk, merge_results)
        release_free_memory()
        result = (self._reduce_dask if self.is_dask else self._reduce_polars)(reduction, on_progress)
        release_free_memory()
        return result

    def _reduce_polars[T](self, reduction: _Reduction[T], on_progress: ProgressCallback) -> T | None:
        result = None
        for done, batch in enumerate(self.partitions.collect_batches(chunk_size=_CHUNK_ROW_COUNT), 1):
            result = _merge_optional(
                reduction, result, _reduce_partition(reduction, convert_to_pandas(batch))
            )
            self.batch_count = max(self.batch_count, done)
            on_progress(done, self.batch_count)
        return result

    def _reduce_dask[T](self, reduction: _Reduction[T], on_progress: ProgressCallback) -> T | None:
        # As one node of the graph, the functions are sent once, and are restored if a worker dies.
        shared = dask.delayed(reduction, name=f"reduction-{uuid.uuid4().hex}", traverse=False)
        leaves = level = [dask.delayed(_reduce_partition)(shared, partition) for partition in self.partitions]
        merge = partial(dask.delayed(_merge_optional), shared)
        while len(level) > 1:
            level = [reduce(merge, group) for group in itertools.batched(level, _FAN_IN, strict=False)]
        if (client := _find_client()) is not None:
            return _compute_on_cluster(client, level[0], leaves, on_progress)
        keys, counter = {leaf.key for leaf in leaves}, itertools.count(1)

        def report_task(key: Any, *details: Any) -> None:
            if key in keys:
                on_progress(next(counter), len(keys))

        with dask.callbacks.Callback(posttask=report_task):
            return level[0].compute(optimize_graph=False)


def _find_client() -> Any:
    """Return the distributed client, if Dask's current scheduler is one."""
    scheduler = dask.config.get("scheduler", None)
    if "distributed" not in sys.modules:
        return None
    if isinstance(scheduler, distributed.Client):
        return scheduler
    try:
        return distributed.get_client() if scheduler in (None, "distributed", "dask.distributed") else None
    except ValueError:
        return None


def _compute_on_cluster(client: Any, root: Any, leaves: list[Any], on_progress: ProgressCallback) -> Any:
    markers = [dask.delayed(_discard_result)(leaf) for leaf in leaves]
    # Dask would advise scattering a large function, but scattered data are lost with their worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        total, *futures = client.compute([root, *markers], optimize_graph=False)
    try:
        for done, future in enumerate(distributed.as_completed(futures, loop=client.loop), 1):
            if future.status == "error":
                future.result()
            on_progress(done, len(futures))
        return total.result()
    finally:
        client.cancel([total, *futures])
