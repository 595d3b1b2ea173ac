import fractions
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adrstats import ADRError, ADRWarning, StorageError
from adrstats._formula import Design, Rows, build_design, decode_function, encode_function, read_frame
from adrstats._io import archive
from tests.formula.strategies import generate_case


def test_a_design_encodes_identically_in_a_new_process(build, data, tmp_path):
    (tmp_path / "user_module.py").write_text("def compute_cube(x):\n    return x**3\n")
    sys.path.insert(0, str(tmp_path))
    try:
        namespace = {
            "compute_cube": __import__("user_module").compute_cube,
            "knots": np.array([2, 3]),
            "unused": lambda: 0,
        }
        design, rows = build(
            "y ~ g*center(a) + bs(x, knots=knots) + cr(b, df=3) + poly(a, 2) "
            "+ compute_cube(scale(k)) + np.sin(b)",
            namespace=namespace,
            linear="C(h, Sum)",
        )
        archive.write_archive({"design": design.to_state(), "rows": rows.to_state()}, tmp_path / "fit")
    finally:
        sys.path.remove(str(tmp_path))
        del sys.modules["user_module"]
    script = f"""
        import sys
        sys.path[:0] = {[str(tmp_path), *sys.path]!r}
        from adrstats._io import archive
        from adrstats._formula import Design, Rows
        state = archive.read_archive("fit")
        new = Design.from_state(state["design"]).encode(Rows.from_state(state["rows"]).frame[:7])
        archive.write_archive({{"x": new.x, "z": new.z}}, "encoded")
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path, check=True)
    encoded, expected = archive.read_archive(tmp_path / "encoded"), design.encode(data[:7])
    assert_array_equal(encoded["x"], expected.x)
    assert_array_equal(encoded["z"], expected.z)
    assert not any(
        word in repr(archive.read_archive(tmp_path / "fit")) for word in ("adrstats", "patsy", "unused")
    )


@pytest.mark.parametrize("f", [np.log, np.clip, textwrap.dedent, fractions.Fraction])
def test_functions_and_classes_go_by_import_path(f):
    assert decode_function(encode_function(f, "f")) is f


def test_what_cannot_be_imported_is_named(build):
    design, _ = build("y ~ twice(a)", namespace={"twice": lambda x: 2 * x})
    with pytest.raises(StorageError, match="'twice' cannot be saved"):
        design.to_state()
    with pytest.raises(StorageError, match="'f' from the module 'gone'"):
        decode_function({"module": "gone", "path": "f"})


def test_a_notebooks_function_is_saved_with_a_warning(monkeypatch):
    def f(): ...

    f.__module__, f.__qualname__ = "__main__", "f"
    monkeypatch.setattr(sys.modules["__main__"], "f", f, raising=False)
    with pytest.warns(ADRWarning, match="Define it again"):
        assert decode_function(encode_function(f, "f")) is f


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.date_range("2020-01-01", periods=60, tz="Europe/Paris", name="when"),
        pd.Index(pd.date_range("2020-01-01", periods=60).date),
        pd.CategoricalIndex(list("ab") * 30),
        pd.Index([1, "a"] * 30),
        pd.MultiIndex.from_product([list("abc"), range(20)], names=["unit", None]),
    ],
)
def test_row_labels_round_trip(build, data, index, tmp_path):
    archive.write_archive(build("y ~ a", data.set_axis(index))[1].to_state(), tmp_path / "rows")
    labels = Rows.from_state(archive.read_archive(tmp_path / "rows")).labels
    assert (labels.tolist(), labels.dtype, labels.names) == (index.tolist(), index.dtype, index.names)


@pytest.mark.filterwarnings("ignore::adrstats.ADRWarning")
def test_random_calls_end_in_finite_arrays_or_an_adr_error(tmp_path):
    built_count = 0
    for seed in range(400):
        case = generate_case(seed)
        try:
            design, rows = build_design(
                case.formula,
                case.data,
                namespace={},
                response_kind="binomial" if case.family == "binomial" else "numeric",
                **case.options,
            )
        except ADRError:
            continue
        built_count += 1
        n, both = len(rows.y), np.hstack([rows.z, rows.x])
        assert n + rows.missing_count + rows.excluded_count + rows.zero_weight_count == len(
            read_frame(case.data)
        ), seed
        assert np.isfinite(both).all() and np.isfinite(rows.y).all(), seed
        if 0 < both.shape[1] < n:
            centred = both - both.mean(axis=0)
            assert np.linalg.matrix_rank(centred / centred.std(axis=0)) == both.shape[1], seed

        archive.write_archive({"design": design.to_state(), "rows": rows.to_state()}, tmp_path / "fit")
        state = archive.read_archive(tmp_path / "fit")
        loaded, kept = Design.from_state(state["design"]), Rows.from_state(state["rows"])
        assert (loaded.index, loaded.linear) == (design.index, design.linear), seed
        assert kept.labels.equals(rows.labels), seed
        offset = 0 if design.offset_was_array else None
        for new in (kept.frame, read_frame(case.data).iloc[rows.positions]):
            for part in (slice(None), slice(1)):
                encoded = loaded.encode(new.iloc[part], offset=offset)
                assert_allclose(np.hstack([encoded.z, encoded.x]), both[part], atol=1e-12, err_msg=str(seed))
    assert built_count > 240
