"""A fit's rows, in the user's units and in the order and the units of the solver."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adrstats._data.batches import ArrayPartitions, RawSource, ScaledBatches
from adrstats._data.ordering import order_columns, order_rows, select_representative_rows, standardize_probe
from adrstats._data.sample import BatchSource, Sample
from adrstats._data.scaling import RawData, Scaling, compute_moments, learn_linear_scaling
from adrstats._data.tails import compute_fences
from adrstats._families.base import Family
from adrstats._selection.large_sample import BOUNDED_SAMPLE_SIZE
from adrstats._typing import Array


@dataclass(frozen=True, eq=False)
class Data:
    #: All the rows, or a sample of them if they are in `partitions`.
    raw: RawData
    #: The family, once it has seen the shape of the response.
    family: Family
    partitions: RawSource | None = None
    #: The scaling of a saved fit. By default it is learned from the rows.
    saved_scaling: Scaling | None = None

    def __len__(self) -> int:
        return len(self.raw.y if self.partitions is None else self.partitions)

    @property
    def is_coupled(self) -> bool:
        return self.family.is_coupled or self.raw.random_codes is not None

    @cached_property
    def _bounded(self) -> tuple[Array, RawData, Array]:
        """The positions of the rows held in standard units, those rows, and their response's probe.

        An offset that only shifts the response is subtracted, so that it cannot change the order of the rows.
        """
        positions, raw = np.arange(len(self.raw.y)), self.raw
        if len(positions) > BOUNDED_SAMPLE_SIZE and not self.is_coupled and self.partitions is None:
            raw = raw.take_rows(positions := select_representative_rows(raw, BOUNDED_SAMPLE_SIZE))
        if self.family.is_location and raw.offset is not None:
            raw = raw._replace(y=(raw.y.T - raw.offset).T, offset=None)
        return positions, raw, standardize_probe(self.family.compute_probe(raw.y))

    @cached_property
    def scaling(self) -> Scaling:
        if self.saved_scaling is not None:
            return self.saved_scaling
        (_, raw, probe), family = self._bounded, self.family
        # Far values would otherwise set the units in which the loadings are shrunk and shown.
        center, scale = compute_moments(np.clip(raw.x, *compute_fences(raw.x)))
        order, signs = order_columns(((raw.x - center) / scale).T, probe)
        y_center, y_scale = family.compute_response_scaling(raw)
        weight_scale = (
            float(self.raw.weights.mean())
            if self.raw.weights is not None and family.has_relative_weights
            else 1.0
        )
        pattern = np.zeros(family.output_count) if family.offset_pattern is None else family.offset_pattern
        offset_scale = pattern / family.compute_output_scaling(y_center, y_scale)[1]
        return Scaling(
            order,
            center[order],
            (scale * signs)[order],
            *learn_linear_scaling(raw.z),
            y_center,
            y_scale,
            weight_scale,
            offset_scale,
        )

    @cached_property
    def order(self) -> tuple[Array, Array]:
        """The position in `raw` of each row of `sample`, and its unit."""
        positions, raw, probe = self._bounded
        order, units = order_rows(raw, probe)
        return positions[order], units

    @cached_property
    def sample(self) -> Sample:
        """All the rows, or a bounded sample of them."""
        sample = self.scaling.create_sample(self.raw.take_rows(self.order[0]), self.order[1])
        vars(self).pop("_bounded", None)
        return sample

    @property
    def source(self) -> BatchSource:
        if len(self.sample) == len(self):
            return self.sample
        return ScaledBatches(self.partitions or ArrayPartitions(self.raw), self.scaling, self.sample)

    def take_rows(self, rows: Array) -> Data:
        return replace(self, raw=self.raw.take_rows(rows))
