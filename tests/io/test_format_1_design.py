import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adrstats._formula import Design, Rows
from adrstats._io.archive import read_archive, write_archive
from adrstats._io.format_1_design import migrate_design, migrate_rows
from tests.io.record_format_1_designs import FORMULAS, make_frame, make_new_frame

DIRECTORY = Path(__file__).parent
CASES = dict(zip(FORMULAS, read_archive(DIRECTORY / "format-1-designs.zip")["cases"], strict=True))


def find_case(prefix):
    return next(case for terms, case in CASES.items() if terms.startswith(prefix))


def load_design(state, weights=None):
    return Design.from_state(migrate_design(state, weights))


@pytest.mark.parametrize("terms", FORMULAS)
def test_design_encodes_as_the_release_did_and_again_after_saving(terms):
    case, buffer = CASES[terms], io.BytesIO()
    design = load_design(case["design"])
    write_archive(design.to_state(), buffer)
    for loaded in design, Design.from_state(read_archive(io.BytesIO(buffer.getvalue()))):
        new = loaded.encode(make_new_frame())
        assert_array_equal(new.complete, case["complete"])
        assert_allclose(new.x, case["x"], rtol=1e-13, atol=1e-15)  # the last bit depends on the processor
        assert (new.offset is None) == (case["offset"] is None)
        assert new.offset is None or np.allclose(new.offset, case["offset"], rtol=1e-13, atol=0)


@pytest.mark.parametrize("path", sorted((DIRECTORY / "format-1").glob("*.adr")), ids=lambda path: path.stem)
def test_saved_fit_encodes_its_own_rows(path):
    state = read_archive(path)
    design = load_design(state["design"])
    assert design.index.columns == tuple(state["design"]["index"]["columns"])
    if state["rows"]:
        rows = Rows.from_state(migrate_rows(state["rows"]["values"]))
        new = design.encode(rows.frame)
        assert_allclose(np.hstack([new.x, new.z]), np.hstack([rows.x, rows.z]), rtol=1e-13, atol=1e-15)
        assert rows.random_codes.shape == (90, 0)


def test_rows_with_a_dateutil_time_zone_load():
    rows = Rows.from_state(migrate_rows(find_case("when")["rows"]))
    pd.testing.assert_series_equal(rows.frame.when, make_frame(24, 0, "Europe/Paris").when, check_freq=False)


def test_new_attributes_are_derived():
    design = load_design(find_case("np.tanh")["design"], weights="x")
    assert (design.response_transform, design.response_columns) == (("log", "y"), ("log(y)",))
    assert design.factor_variables == {"flag", "g"}
    assert design.get_variable_levels("g") == ("v", "u", "w")
    assert design.remembered_values["power"] == 3
    assert_array_equal(design.encode_weights(make_new_frame()), make_new_frame().x)
    assert load_design(find_case("factor(code)")["design"]).get_variable_levels("code") == (1.1, 1.2)
