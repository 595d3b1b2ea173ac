import copy
import operator
import pickle
from contextlib import suppress
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import adrstats as adr
from adrstats._io.archive import FORMAT_VERSION, read_archive, write_archive
from adrstats._results.storage import decode_fitted
from tests.io.helpers import get_fit, iterate_nodes
from tests.io.recording import make_frame

# The keys of these mappings are data, so a state without one of them may be valid.
DATA_MAPPINGS = {"cache", "columns", "criteria", "metrics", "models", "settings", "shape", "values"}


def copy_state(name):
    return copy.deepcopy(get_fit(name).__getstate__())


def list_key_paths(state):
    return [key_path for key_path, _ in iterate_nodes(state) if key_path and isinstance(key_path[-1], str)]


def get_parent(state, key_path):
    return reduce(operator.getitem, key_path[:-1], state)


@pytest.mark.parametrize("name", ["random_intercept", "removed_holder"])
def test_every_missing_key_of_the_estimate_is_refused(name):
    state = copy_state(name)
    for key_path in list_key_paths(state):
        if key_path[0] != "estimate" or DATA_MAPPINGS & set(key_path[-2:-1]) or "slopes mean" in key_path:
            continue
        parent = get_parent(state, key_path)
        original = dict(parent)
        del parent[key_path[-1]]
        with suppress(adr.StorageError):
            decode_fitted(state)
            pytest.fail(f"a state without {key_path} was loaded")
        parent.clear()
        parent.update(original)


@pytest.mark.parametrize("version", [1, FORMAT_VERSION])
def test_value_of_the_wrong_type_raises_no_other_error(version):
    state = (
        read_archive(Path(__file__).parent / "format-1/removed.adr") if version == 1 else copy_state("cox")
    )
    for key_path in list_key_paths(state):
        parent, key = get_parent(state, key_path), key_path[-1]
        original, parent[key] = parent[key], "damaged"
        with suppress(adr.StorageError):
            decode_fitted(state)
        parent[key] = original


@pytest.mark.parametrize(
    "key_path",
    [
        ("rows", "y"),
        ("estimate", "models"),
        ("estimate", "scaling", "center"),
        ("estimate", "models", 1, "linear_coef"),
        ("estimate", "models", 1, "link", "state", "coef"),
        ("estimate", "fit", "cache", "posterior", "root"),
    ],
    ids=lambda key_path: key_path[-1],
)
def test_truncated_value_is_refused(key_path, tmp_path):
    state = copy_state("single")
    parent = get_parent(state, key_path)
    parent[key_path[-1]] = parent[key_path[-1]][:-1]
    write_archive(state, tmp_path / "fit.adr")
    with pytest.raises(adr.StorageError, match="damaged"):
        adr.load(tmp_path / "fit.adr")


def test_truncated_file_is_refused(tmp_path):
    get_fit("sdr").save(path := tmp_path / "fit.adr")
    content = path.read_bytes()
    for length in np.linspace(0, len(content) - 1, 8).astype(int):
        path.write_bytes(content[:length])
        with pytest.raises(adr.StorageError):
            adr.load(path)


def test_newer_format_is_refused(tmp_path, monkeypatch):
    result = adr.fit("y ~ a", make_frame(), dim=0)
    monkeypatch.setattr("adrstats._io.schema.FORMAT_VERSION", FORMAT_VERSION + 1)
    result.save(tmp_path / "fit.adr")
    for load in (lambda: adr.load(tmp_path / "fit.adr"), lambda: pickle.loads(pickle.dumps(result))):
        with pytest.raises(adr.StorageError, match="newer adrstats"):
            load()


@pytest.mark.parametrize(
    ("name", "message"), [("Missing", "cannot be imported"), ("make_frame", "not an adr")]
)
def test_user_index_that_no_longer_exists_is_named(name, message):
    state = copy_state("custom")
    state["estimate"]["user_index"]["class"]["path"] = name
    with pytest.raises(adr.StorageError, match=message):
        decode_fitted(state)
