import numpy as np
import pandas as pd
import pytest


def simulate_frame(row_count, seed=0):
    """A two-dimensional link of four predictors, a factor that shifts it, and the true mean."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (row_count, 4)), columns=list("abcd"))
    codes = rng.integers(0, 3, row_count)
    frame["g"] = np.array(["u", "v", "w"])[codes]
    frame["truth"] = (
        np.sin(frame.a + frame.b) * np.tanh(frame.c - frame.d / 2) + frame.a + frame.b + codes / 2
    )
    frame["y"] = frame.truth + 0.3 * rng.normal(size=row_count)
    return frame


@pytest.fixture(scope="session")
def make_frame():
    return simulate_frame


@pytest.fixture(scope="session")
def new_rows():
    return simulate_frame(3000, seed=99)
