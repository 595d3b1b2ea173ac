import io
from functools import cache

import numpy as np

import adrstats as adr
from tests.io.recording import CASES, fit_case

# These differ from another case only in ways that their recorded files cover.
_SIMILAR_CASES = (
    "negative_binomial",
    "tweedie",
    "inverse_gaussian",
    "poisson",
    "binomial",
    "threshold",
    "removed",
    "removed_additive",
    "removed_ensemble",
)
#: The cases that the tests fit anew.
CASE_NAMES = [name for name in CASES if name not in _SIMILAR_CASES]
#: Each case is fitted once for all the tests.
get_fit = cache(fit_case)


def reload_result(result):
    buffer = io.BytesIO()
    result.save(buffer)
    return adr.load(io.BytesIO(buffer.getvalue()))


def iterate_nodes(state, key_path=()):
    """Yield the key path and the value of everything in a state, containers included."""
    yield key_path, state
    if isinstance(state, dict | list | tuple):
        for key, value in state.items() if isinstance(state, dict) else enumerate(state):
            yield from iterate_nodes(value, (*key_path, key))


def assert_same_outputs(actual, expected, rtol=0.0, atol=0.0):
    """Compare two values of `encode_outputs`. `actual` may have more tables."""
    for title, columns in expected.items():
        assert list(actual[title]) == list(columns), title
        for name, values in columns.items():
            if any(isinstance(value, str) for value in values):
                assert actual[title][name] == values, (title, name)
            else:
                np.testing.assert_allclose(
                    actual[title][name], values, rtol, atol, err_msg=f"{title}: {name}"
                )
