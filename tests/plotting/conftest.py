import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import adrstats as adr

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def check_rc_params():
    """No plot may change rcParams."""
    before = dict(matplotlib.rcParams)
    yield
    plt.close("all")
    assert dict(matplotlib.rcParams) == before


@pytest.fixture(scope="session")
def data():
    rng, row_count = np.random.default_rng(11), 300
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
    return frame.assign(
        size=rng.lognormal(size=row_count) * 50,
        g=rng.choice(["u", "v", "w"], row_count),
        noise=rng.normal(size=row_count),
        one=lambda d: 10 + 3 * np.sin(d.a - d.b / 2) + 0.3 * d.noise,
        two=lambda d: d.a**2 + 2 * np.sin(1.5 * d.b) + 0.2 * d.noise,
        large=lambda d: 5000 + 800 * d.a + 100 * rng.normal(size=row_count),
        count=lambda d: rng.poisson(d["size"] / 20 * np.exp(np.sin(d.a))),
        success=lambda d: rng.random(row_count) < 1 / (1 + np.exp(-2 * d.a - d.b)),
        share=lambda d: 1 / (1 + np.exp(-d.a / 2 - 0.3 * d.noise)),
        grade=lambda d: pd.cut(
            2 * d.a + d.b + rng.logistic(size=row_count), [-99, -1, 1, 99], labels=["low", "mid", "high"]
        ),
        time=lambda d: rng.exponential(np.exp(-d.a)),
        event=rng.random(row_count) < 0.75,
        site=np.arange(row_count) % 10,
    )


@pytest.fixture(scope="session")
def single_fit(data):
    return adr.fit("one ~ a + b + c", data)


@pytest.fixture(scope="session")
def double_fit(data):
    return adr.fit("two ~ a + b + c", data, dim=2)


@pytest.fixture(scope="session")
def class_fit(data):
    return adr.fit("grade ~ a + b", data, family="multinomial", dim=1)


@pytest.fixture(scope="session")
def multivariate_fit(data):
    return adr.fit("cbind(one, large) ~ a + b", data, dim=1)


@pytest.fixture(scope="session")
def cox_fit(data):
    return adr.fit("Surv(time, event) ~ a + b", data, linear="g", dim=1)


@pytest.fixture(scope="session")
def holder_fit(data):
    return adr.fit("one ~ a + b", data[:60], link=adr.Holder(constant=2), dim=1)
