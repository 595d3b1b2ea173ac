import datetime
import io
import zoneinfo

import pandas as pd
import polars as pl
import pytest
from dateutil import tz
from numpy.testing import assert_array_equal

from adrstats import DataError, StorageError
from adrstats._formula import Design, Rows
from adrstats._io.archive import read_archive, write_archive

FORMULA = "y ~ when + when.dt.hour + I(when > '2024-04-01')"
INSTANTS = pd.date_range("2024-03-20", periods=60, freq="7h", tz="UTC")  # across a change of the clocks


@pytest.mark.parametrize(
    "zone",
    [
        zoneinfo.ZoneInfo("Europe/Paris"),
        tz.gettz("Europe/Paris"),
        tz.tzutc(),
        tz.tzoffset("IST", 19800),
        datetime.timezone(datetime.timedelta(hours=-3), "BRT"),
    ],
    ids=str,
)
def test_new_rows_are_read_in_the_fitted_zone_after_saving(build, data, zone):
    local = INSTANTS.tz_convert(zone)
    design, rows = build(FORMULA, data.assign(when=local).set_axis(local))
    assert_array_equal(rows.x[:, 1], local.hour)
    buffer = io.BytesIO()
    write_archive({"design": design.to_state(), "rows": rows.to_state()}, buffer)
    state = read_archive(io.BytesIO(buffer.getvalue()))
    loaded_rows = Rows.from_state(state["rows"])
    assert_array_equal(loaded_rows.labels.hour, local.hour)
    tokyo = pd.DataFrame({"when": INSTANTS.tz_convert("Asia/Tokyo")})
    for new in (
        tokyo,
        tokyo.astype(str),
        pl.from_pandas(tokyo),
        {"when": local.tz_localize(None)},
        loaded_rows.frame,
    ):
        assert_array_equal(Design.from_state(state["design"]).encode(new).x, rows.x)


def test_ambiguous_zones_are_refused(build, data):
    naive_design = build(FORMULA, data.assign(when=INSTANTS.tz_localize(None)))[0]
    with pytest.raises(DataError, match="'when' has the time zone UTC, but had none in the fit"):
        naive_design.encode({"when": INSTANTS})
    design = build(FORMULA, data.assign(when=INSTANTS.tz_convert("Europe/Paris")))[0]
    with pytest.raises(DataError, match="'when' needs a time zone"):
        design.encode({"when": "2024-10-27 02:30"})


def test_zone_without_a_name_is_saved_only_if_local_time_is_unused(build, data, monkeypatch):
    monkeypatch.setattr(tz.tzlocal, "utcoffset", lambda self, when: when and datetime.timedelta(0))
    frame = data.assign(when=INSTANTS.tz_convert(tz.tzlocal()))
    design, rows = build("y ~ when", frame)
    assert_array_equal(
        Design.from_state(design.to_state()).encode(Rows.from_state(rows.to_state()).frame).x, rows.x
    )
    with pytest.raises(StorageError, match="time zone of 'when'"):
        build(FORMULA, frame)[0].to_state()
