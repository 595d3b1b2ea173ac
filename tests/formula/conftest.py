import numpy as np
import pandas as pd
import pytest

from adrstats._formula import build_design


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    n = 60
    return pd.DataFrame(
        {
            "y": rng.gamma(3, size=n),
            "a": rng.normal(size=n),
            "b": rng.normal(size=n),
            "x": rng.uniform(1, 5, n),
            "k": rng.integers(1, 6, n),
            "g": np.tile(["u", "v", "w"], n // 3),
            "h": np.repeat(["p", "q"], n // 2),
        }
    )


@pytest.fixture
def build(data):
    """`build_design`, on the default data and with an empty namespace unless told otherwise."""

    def build_with_defaults(formula, frame=data, namespace=None, **options):
        return build_design(formula, frame, namespace=namespace or {}, **options)

    return build_with_defaults
