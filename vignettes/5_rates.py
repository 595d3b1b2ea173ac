# %% [markdown]
# # Escaping the curse of dimensionality
#
# If all that is known of a regression function of $p$ predictors is that it is Lipschitz, no estimator's
# squared error can fall faster than $n^{-2/(2+p)}$. At $p = 20$, halving the error takes two thousand times
# the data. If the function depends on only $d$ directions, the theory promises $n^{-2/(2+d)}$ up to
# logarithms, without being told $d$ or the directions. **Does that show at ordinary sample sizes?**
#
# ## The experiment
#
# The links have kinks, so they are Lipschitz and no smoother. Every predictor has a part in the index, so
# dropping predictors does not help.

# %%
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.stats import linregress

import adrstats as adr

LINKS = {
    1: lambda u: np.abs(np.abs(u[:, 0]) - 1),
    2: lambda u: np.abs(u[:, 0]) + np.maximum(u[:, 0] + u[:, 1], 0),
}


def draw_sample(rng, n, basis):
    """Return predictors, and the true mean at each row."""
    p, d = basis.shape
    x = rng.standard_normal((n, p))
    return pd.DataFrame(x).add_prefix("x"), LINKS[d](x @ basis)


# %% [markdown]
# The baseline is nearest neighbours, which assumes no structure. It gets an advantage: its number of
# neighbours is picked with hindsight, on the test rows. Errors are measured against the true function on new
# rows, as a share of its variance.


# %%
def run_trial(d, p, n, seed):
    rng = np.random.default_rng([d, p, n, seed])
    basis = np.linalg.qr(rng.standard_normal((p, d)))[0]
    (x, mean), (new, truth) = draw_sample(rng, n, basis), draw_sample(rng, 1000, basis)
    y = mean + rng.normal(0, 0.3 * truth.std(), n)

    result = adr.fit("y ~ .", x.assign(y=y))
    nearest = KDTree(x).query(new, k=100)[1]
    by_k = y[nearest].cumsum(axis=1) / np.arange(1, 101)
    return {
        "dim": result.dim,
        "adrstats": np.mean((result.predict(new) - truth) ** 2) / truth.var(),
        "neighbours": np.mean((by_k - truth[:, None]) ** 2, axis=0).min() / truth.var(),
    }


settings = itertools.product([1, 2], [5, 20], [250, 500, 1000, 2000, 4000], range(3))
runs = pd.DataFrame([{"d": d, "p": p, "n": n, **run_trial(d, p, n, seed)} for d, p, n, seed in settings])
errors = runs.groupby(["d", "p", "n"])[["adrstats", "neighbours"]].mean()
print(errors.unstack("p").round(4))

# %% [markdown]
# ## The rates
#
# On logarithmic axes a rate is a slope.

# %%
figure, axes = plt.subplots(1, 2, figsize=(9.5, 4), sharey=True, layout="constrained")
sizes = runs.n.unique()
for d, ax in zip(LINKS, axes, strict=True):
    for method, color in [("neighbours", "#D55E00"), ("adrstats", "#0072B2")]:
        for p, style in [(20, "s--"), (5, "o-")]:
            ax.loglog(errors.loc[(d, p), method], style, color=color, label=f"{method}, p = {p}")
    ax.loglog(sizes, 0.1 * (sizes / 250) ** (-2 / (2 + d)), ":", color="grey", label="slope −2 / (2 + d)")
    ax.set(title=f"d = {d}", xlabel="n")
    ax.set_xticks(sizes, sizes)
    ax.set_xticks([], minor=True)
axes[0].set_ylabel("Error over the variance of the function")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
plt.show()


# %%
def fit_slopes(group):
    own, baseline = (linregress(np.log(group.n), np.log(group[name])) for name in ("adrstats", "neighbours"))
    return pd.Series({"adrstats": own.slope, "s.e.": own.stderr, "neighbours": baseline.slope})


slopes = runs.groupby(["d", "p"])[["n", "adrstats", "neighbours"]].apply(fit_slopes).reset_index()
slopes["-2/(2+d)"], slopes["-2/(2+p)"] = -2 / (2 + slopes.d), -2 / (2 + slopes.p)
print(slopes.round(2).to_string(index=False))

# %% [markdown]
# The theory's rate is for the worst function in the class. These links are straight between their kinks, and
# the cost of finding the directions falls like $p / n$, so the measured slopes can be steeper.
#
# The fit was not told $d$. This is the share of samples in which it chose it:

# %%
correct_share = (runs.dim == runs.d).groupby(runs.n).mean()
print(correct_share.round(2).to_string())

# %% [markdown]
# ## Conclusion
#
# The promise holds at these sizes. The error falls at least about as fast as $n^{-2/(2+d)}$, with 20
# predictors as with 5. Extra predictors cost a constant factor and leave the rate alone. Nearest neighbours
# converge slowly: at $p = 20$, 4,000 rows leave them far behind what adrstats does with 250. Three samples
# for each point make this a sketch, and [the theory page](../docs/theory.md) has the full simulation.

# %% tags=["remove-cell"]
# The claims in the text, checked.
assert (slopes["adrstats"] < slopes["-2/(2+d)"] + 0.15).all()
assert (slopes.query("p == 20")["neighbours"] > -0.25).all()
assert correct_share.loc[1000:].mean() > 0.85
for d in LINKS:
    assert errors.loc[(d, 20, 4000), "neighbours"] > 2 * errors.loc[(d, 20, 250), "adrstats"]
    assert (errors.loc[(d, 20), "adrstats"] / errors.loc[(d, 5), "adrstats"]).median() < 4
