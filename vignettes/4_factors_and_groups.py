# %% [markdown]
# # Factors, linear terms, groups and a binary response
#
# Each of 210 travellers between Sydney, Canberra and Melbourne chose among car, air, train and bus. **How do
# time and cost drive that choice, and does the mode itself matter once they are allowed for?**
#
# There is a row for each traveller and mode, and `chosen` is 1 in one of the four. A long trip is slow by
# every mode, so we measure time and cost against the traveller's own four options, on a log scale.

# %%
import matplotlib.pyplot as plt
import numpy as np

import adrstats as adr

trips = adr.datasets.load("travel_mode")
logs = np.log(trips[["travel_time", "cost"]])
trips[["slower", "dearer"]] = logs - logs.groupby(trips.traveller).transform("mean")
print(trips[["traveller", "mode", "chosen", "wait", "slower", "dearer"]].head(4).round(2))

# %% [markdown]
# We leave out `wait`, the time at the terminal, because it leaks the response. For a mode that was not
# taken it holds one of two default values. A flexible link would learn those, and look far better than it is.

# %%
distinct_counts = (
    trips[trips["mode"] != "car"].groupby(["mode", "chosen"], observed=True)["wait"].nunique().unstack()
)
print("Distinct waiting times", distinct_counts, sep="\n")

# %% [markdown]
# ## The model
#
# $$
# \operatorname{logit} \mathrm{P}(\text{chosen}) = g(B^\top x) + \alpha_{\text{mode}}
# $$
#
# - `family="binomial"` puts the model on the log odds, and makes the risk the mean deviance.
# - `linear="mode"` gives each mode a constant beside the index, as in a logistic regression.
# - `groups="traveller"` says that a traveller's four rows are dependent. Folds keep them together, and
#   standard errors and tests are clustered.
#
# This models each row's probability. Unlike a conditional logit, it does not make a traveller's four sum to
# one. Car trips are under-sampled, so the constants describe this sample and not the population.

# %%
result = adr.fit("chosen ~ slower + dearer", trips, linear="mode", family="binomial", groups="traveller")
print(result.summary())

# %%
result.plot_effects(["slower", "dearer"])
plt.show()

# %% [markdown]
# Being slower than the alternatives sharply lowers the chance of being chosen. So does being dearer, except
# among the most expensive options, where the band is wide. The rug shows where the data
# are: the flights lie at the far left of `slower`, apart from the rest.
#
# ## The linear terms
#
# They are log odds ratios against the car, at equal time and cost.

# %%
modes = result.coefficients().loc["linear"]
print(np.exp(modes[["estimate", "lower", "upper"]]).to_string(float_format="{:.3g}".format))

# %% [markdown]
# The train is favoured over the car. For air the interval says nothing, and rightly: no flight is as slow as
# a drive, so the data cannot tell a liking for planes from a liking for speed.
#
# ## A factor in the index
#
# A factor can go in the formula too. Its indicator columns then get loadings, so it can interact with the
# other predictors. But it has no odds ratios, and the dimension is only a working one,
# since a flexible link can read a few levels off one coordinate.

# %%
factor_in_index = result.update(". ~ . + mode", linear=None)
print(factor_in_index.directions(standardized=True).round(2))

# %% [markdown]
# ## Do the traveller's circumstances matter?
#
# Income and party size are the same in a traveller's four rows, so they can act only through interactions,
# which the index supplies. `adr.anova` tests the larger model against the smaller.

# %%
extended = result.update(". ~ . + income + party_size")
nested = adr.anova(result, extended)
print(nested.drop(columns=["formula", "index"]).round(4))

# %%
fits = {"mode linear": result, "mode in index": factor_in_index, "with income, party": extended}
table = adr.compare(fits, baselines="ols")
print(table.round(3))

# %% [markdown]
# The row `glm` is a logistic regression on all these predictors.
#
# ## Checking the fit
#
# Raw residuals of a binary response fall in two stripes. These are randomised quantile residuals, which are
# standard normal if the model holds.

# %%
extended.plot_diagnostics(["residuals", "qq"])
plt.show()

# %% [markdown]
# ## Conclusion
#
# Travellers avoid the slower and the dearer option, and not along a straight line in the log odds: each of
# the three fits predicts new travellers better than logistic regression. The mode matters beyond its time and
# cost, with the train ahead of the car in this sample. Income and party size matter by the test, but add
# little to the prediction.

# %% tags=["remove-cell"]
# The claims in the text, checked.
assert (distinct_counts[0] == 2).all() and (distinct_counts[1] > 10).all()
assert trips.query("mode == 'air'").slower.max() < trips.query("mode == 'car'").slower.min()
assert (result.predictor_tests()["pvalue"] < 0.01).all() and result.linearity_test()["pvalue"] < 0.01
for column in ("slower", "dearer"):
    assert result.predict(trips.assign(**{column: trips[column] + 0.1})).mean() < result.fittedvalues.mean()
assert modes.loc["mode[T.train]", "lower"] > 0
assert modes.loc["mode[T.air]", "lower"] < 0 < modes.loc["mode[T.air]", "upper"]
assert nested.loc[2, "pvalue"] < 0.05
assert table["cv_risk"].idxmax() == "glm"
assert table.loc["mode linear", "gap"] < 0.1 * table.loc["mode linear", "cv_risk"]
