# %% [markdown]
# # How many dimensions?
#
# Before the 1996 US presidential election, 944 people placed themselves, Clinton and Dole on a scale from
# liberal to conservative, and said how they would vote. A logistic regression would add these answers up in
# one score. **Is one score enough?**

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import adrstats as adr

voters = adr.datasets.load("election")
formula = "dole ~ self_position + clinton_position + dole_position + age + income + tv_news"
result = adr.fit(formula, voters, family="binomial")
print(result)

# %% [markdown]
# ## Risks
#
# The *reduced dimension* $d$ is the smallest $\ell$ at which the best possible risk stops falling. The risk
# on the fitted rows cannot show it, because extra directions fit noise. The default rule reads a criterion
# that penalises every loading. The cross-validated risk is a separate check, from fits to each fold.

# %%
print(result.risks.round(3))
result.plot_risks()
plt.show()

# %% [markdown]
# The second direction lowers the held-out deviance by several standard errors. A third adds little. Two
# measures say how firm the choice is: the weight that the criterion gives each dimension, and the share of
# the folds that choose it.

# %%
stability = pd.concat([result.dimension_weights, result.get_validation().dimensions], axis=1)
print(stability.round(2))

# %% [markdown]
# ## Tests
#
# Row $\ell$ tests $d \le \ell$. It learns what dimension $\ell + 1$ adds on some folds, and asks whether that
# lines up with the residuals of dimension $\ell$ on the others.

# %%
tests = result.dimension_tests()
print(tests.round(4))

# %% [markdown]
# One direction is firmly rejected. A test asks whether any structure is left, and the default rule asks
# whether it is worth fitting, so they can disagree about a weak direction. `select="test"` takes the first
# row not rejected, and `select="cv"` the first within a standard error of the least cross-validated risk.
#
# ## The bootstrap
#
# Would another sample give the same answer? Each resample repeats the whole choice. Twenty keep this page
# quick. Use the default of 200 for a figure that you will report.

# %%
bootstrap = result.bootstrap(20)
print(bootstrap)

# %% [markdown]
# ## What the second direction does

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.8), layout="constrained")
result.plot_link(ax=left)

positions = np.linspace(1, 7, 50)
for clinton, dole, style in [(2, 6, "-"), (4, 6, "--"), (5, 3, ":")]:
    grid = pd.DataFrame({"self_position": positions, "clinton_position": clinton, "dole_position": dole})
    grid = grid.assign(**voters[["age", "income", "tv_news"]].median())
    right.plot(
        positions, result.predict(grid), style, color="#0072B2", label=f"Clinton {clinton}, Dole {dole}"
    )
right.set(xlabel="Own position, from liberal to conservative", ylabel="Probability of voting for Dole")
right.legend(title="Where they are placed")
plt.show()

# %% [markdown]
# Among people who see Dole to the right of Clinton, the more conservative lean to Dole. Among the few who see
# the candidates the other way round, that rise is gone. One score cannot say both. A voter who picks the
# nearer candidate compares two distances, and that takes two directions.
#
# ## The threshold rule
#
# The theory behind the package uses a simpler rule. With $\hat R_\ell$ the empirical risk under a Hölder
# link, as a share of the response's variance,
#
# $$
# \hat d = \min \{ \ell : \hat R_\ell \le \hat R_p + n^{-\gamma} \}.
# $$
#
# It finds $d$ as $n$ grows. To see what it does at an ordinary $n$ we need a known answer, so here is a
# simulation with $d = 2$ in which the second direction is weak or strong.


# %%
def simulate_data(strength, row_count=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((row_count, 5)), columns=["x1", "x2", "x3", "x4", "x5"])
    u, v = (data.x1 + data.x2) / np.sqrt(2), (data.x3 - data.x4) / np.sqrt(2)
    return data.assign(y=np.tanh(1.5 * u) + strength * np.cos(1.5 * v) + rng.normal(0, 0.2, row_count))


samples = {"weak": simulate_data(0.3), "strong": simulate_data(1.5)}
fits = {
    name: {rule: adr.fit("y ~ .", data, select=rule) for rule in ["risk", "cv", "test", "threshold"]}
    for name, data in samples.items()
}
chosen = pd.DataFrame(fits).map(lambda fit: fit.dim)
print(chosen)

# %%
print(fits["weak"]["threshold"])

# %% [markdown]
# At this $n$ the tolerance is about a fifth of the variance, so the rule discards the weak direction. The
# other three rules estimate their tolerance from the data, and keep it.
#
# ## Conclusion
#
# One score is not enough for these voters. The risks, the tests and the bootstrap all call for a second
# direction, and a third adds little. In your own work, keep the default rule, read the tests beside it, and
# bootstrap when they disagree. The threshold rule is for studying the theory.

# %% tags=["remove-cell"]
# The claims in the text, checked.
risk, se = result.risks["cv_risk"], result.risks["cv_se"]
assert result.dim == 2 and risk[1] - risk[2] > 2 * se[2] and risk[2] - risk[3] < se[2]
assert (stability.idxmax() == 2).all()
assert tests.loc[1, "pvalue"] < 0.001
assert bootstrap.frequencies.idxmax() == 2 and bootstrap.frequencies.loc[:1].sum() <= 0.1
usual, _, opposite = (line.get_ydata() for line in right.lines)
assert usual[-1] - usual[0] > 0.7 and opposite[-1] - opposite[0] < 0.2
assert (voters.dole_position < voters.clinton_position).mean() < 0.15
assert chosen.loc["threshold"].tolist() == [1, 2] and (chosen.drop("threshold") >= 2).all(axis=None)
