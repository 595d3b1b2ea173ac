import numpy as np
import pandas as pd
import pytest

import adrstats as adr


@pytest.fixture(scope="session")
def data():
    """y has the direction a + 2b, and y2 a second one, c. Each column has units of its own."""
    rng = np.random.default_rng(0)
    n = 300
    a, b, c, null, noise = rng.normal(size=(5, n))
    u = (a + 2 * b) / 5**0.5
    mean = np.sin(1.5 * u) + 0.5 * u
    columns = {"a": 10 * a + 50, "b": b / 10, "c": c, "null": null, "u": u, "mean": mean}
    columns |= {"y": 3 * mean + 7 + 0.6 * noise, "y2": mean + u * c + 0.2 * noise, "noise": noise}
    columns |= {"g": rng.choice(list("pqr"), n), "w": rng.integers(1, 4, n), "site": np.arange(n) // 6}
    return pd.DataFrame(columns, pd.Index(rng.permutation(n) + 1000, name="row"))


@pytest.fixture(scope="session")
def single_index_fit(data):
    return adr.fit("y ~ a + b + c + null", data)


@pytest.fixture(scope="session")
def double_index_fit(data):
    return adr.fit("y2 ~ a + b + c + null", data)


@pytest.fixture(scope="session")
def null_fit(data):
    return adr.fit("noise ~ a + b + c", data)


@pytest.fixture(scope="session")
def sparse_fit():
    """Two of 100 predictors matter, and the names are long."""
    rng = np.random.default_rng(1)
    names = [f"a_rather_long_name_of_the_kind_that_surveys_and_data_warehouses_use_{j}" for j in range(100)]
    x = rng.normal(size=(150, 100))
    y = np.tanh(x[:, 3] - x[:, 70]) + 0.1 * rng.normal(size=150)
    return adr.fit("y ~ .", pd.DataFrame(x, columns=names).assign(y=y))
