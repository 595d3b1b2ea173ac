import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_equal

from adrstats import StorageError
from adrstats._io.archive import FORMAT_VERSION, check_version, read_archive, write_archive


def test_plain_values_round_trip(tmp_path):
    state = {
        "format": FORMAT_VERSION,
        "scalars": [None, True, 2**70, 0.1, -0.0, float("nan"), float("inf"), -float("inf"), "größe", "nan"],
        "tags": {"array": 0, "float": "nan", "dict": {}},
        "arrays": [
            np.array([np.nan, np.inf]),
            np.ones((3, 2), "int8", "F"),
            np.empty((4, 0)),
            np.array(True),
        ],
    }
    write_archive(state, tmp_path / "fit.adr")
    loaded = read_archive(str(tmp_path / "fit.adr"))
    assert_equal(loaded, state)
    assert list(map(type, loaded["scalars"])) == list(map(type, state["scalars"]))
    for actual, expected in zip(loaded["arrays"], state["arrays"], strict=True):
        assert (actual.dtype, actual.shape, actual.flags.f_contiguous) == (
            expected.dtype,
            expected.shape,
            True,
        )
    assert os.listdir(tmp_path) == ["fit.adr"]


@pytest.mark.parametrize("value", [object(), np.array(["a"], dtype=object), {1: 2}, 1j])
def test_other_values_are_refused_with_their_key_path(tmp_path, value):
    with pytest.raises(StorageError, match=r"state\.a\.b"):
        write_archive({"a": {"b": value}}, tmp_path / "fit")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(28, "No space left"), StorageError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch, failure, raised):
    def raise_failure(*args, **kwargs):
        raise failure

    write_archive({"a": 1}, tmp_path / "fit")
    monkeypatch.setattr(np, "save", raise_failure)
    with pytest.raises(raised):
        write_archive({"a": np.ones(3)}, tmp_path / "fit")
    assert read_archive(tmp_path / "fit") == {"a": 1}
    assert os.listdir(tmp_path) == ["fit"]


def test_unusable_path_is_named(tmp_path):
    with pytest.raises(StorageError, match=r"Cannot save to .*absent"):
        write_archive({}, tmp_path / "absent" / "fit")
    with pytest.raises(StorageError, match=r"Cannot read .*absent"):
        read_archive(tmp_path / "absent")


def test_a_newer_format_is_refused(tmp_path):
    check_version({"format": FORMAT_VERSION})
    write_archive({"format": FORMAT_VERSION + 1}, tmp_path / "fit")
    with pytest.raises(StorageError, match=f"format {FORMAT_VERSION + 1} by a newer adrstats"):
        read_archive(tmp_path / "fit")
    with pytest.raises(StorageError, match="no format number"):
        check_version({})


def test_foreign_and_damaged_files_are_refused(tmp_path):
    path = tmp_path / "fit"
    write_archive({"a": np.arange(100.0)}, path)
    valid = path.read_bytes()
    flipped = valid[:500] + bytes([valid[500] ^ 1]) + valid[501:]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("other.txt", "")
    for content in (b"", b"y,x\n1,2\n", pickle.dumps({"format": 1}), valid[:-30], flipped, path.read_bytes()):
        path.write_bytes(content)
        with pytest.raises(StorageError, match="not a saved adrstats fit, or is damaged"):
            read_archive(path)


def test_buffer_round_trips_and_stays_open():
    state, buffer = {"a": np.arange(3.0)}, io.BytesIO()
    write_archive(state, buffer)
    with pytest.raises(StorageError, match=r"seek\(0\)"):
        read_archive(buffer)
    buffer.seek(0)
    assert_equal(read_archive(buffer), state)
    assert not buffer.closed


@pytest.mark.parametrize(("open_file", "mode"), [(open, "wb"), (open, "ab"), (gzip.open, "wb")])
def test_file_objects_round_trip(tmp_path, open_file, mode):
    state = {"a": np.arange(3.0)}
    with open_file(tmp_path / "fit", mode) as file:
        write_archive(state, file)
    with open_file(tmp_path / "fit", "rb") as file:
        assert_equal(read_archive(file), state)


def test_unusable_file_objects_are_explained(tmp_path):
    with open(tmp_path / "fit", "w") as file, pytest.raises(StorageError, match="mode 'wb'"):
        write_archive({}, file)
    with open(tmp_path / "fit", "rb") as file, pytest.raises(StorageError, match="not open in a mode"):
        write_archive({}, file)
    with pytest.raises(StorageError, match="closed file"):
        read_archive(file)
    with pytest.raises(StorageError, match="but got NoneType"):
        read_archive(None)
