# %% [markdown]
# # Classes and ratings
#
# A response can be one of several classes, with or without an order. `predict` then gives a probability for
# each, and the index is the view of the predictors that separates them.
#
# ## Classes with no order
#
# **How many combinations of four body measurements does it take to tell three species of penguin apart?**

# %%
import matplotlib.pyplot as plt
import pandas as pd

import adrstats as adr

penguins = adr.datasets.load("penguins")
formula = "species ~ bill_length + bill_depth + flipper_length + body_mass"
species = adr.fit(formula, penguins, family="multinomial")
print(species.risks.round(3), species.directions(standardized=True).round(2), sep="\n\n")

# %%
species.plot_link()
plt.show()

# %% [markdown]
# It takes two. No species is a reference: the fit is the same in any order of the levels.
#
# The species barely overlap, so the metrics that count are those of held-out birds.

# %%
validation = species.get_validation()
print(validation.metrics.round(3))
print(species.predict(penguins.loc[[0, 200, 300]]).round(3))

# %% [markdown]
# ## Ordered ratings
#
# In 1996, 944 US voters rated their party identification from 0 (strong Democrat) to 6 (strong Republican).
# They also placed themselves and both candidates on a scale from 1 (liberal) to 7 (conservative). **Does
# party follow a weighted sum of the three positions?**
#
# $$
# \operatorname{logit} \mathrm{P}(\text{party} \le k) = \theta_k - g(B^\top x) - z^\top \beta
# $$
#
# With a straight $g$ on one direction, this is the proportional odds model of R's `polr`. Numbers are taken
# in their own order. Text needs an ordered categorical.

# %%
voters = adr.datasets.load("election")
formula = "party ~ self_position + clinton_position + dole_position"
party = adr.fit(formula, voters, linear="age + income", family="ordinal")
print(party.summary())

# %% [markdown]
# One sum is not enough. The first direction is mostly the voter's own position, and the second is how far
# apart the voter sees the candidates. The two interact, which shows in the effect of Clinton's position on
# the log odds of a more Republican answer.

# %%
voters["side"] = (voters.self_position - 4).clip(-1, 1).map({-1: "liberal", 0: "moderate", 1: "conservative"})
slopes = party.get_slopes(voters, by="side", which="linear").loc["clinton_position"]
print(slopes.round(2))
party.plot_effects("clinton_position", by="self_position", which="linear")
plt.show()

# %% [markdown]
# Conservatives who see Clinton as less liberal are much less Republican. Among liberals, on average, it makes
# no clear difference.
#
# ## Checking the fit
#
# The row `glm` is the proportional odds model. The multinomial family ignores the order, with six linear
# predictors where the ordinal has one, so it would do far better if the order misled.

# %%
table = adr.compare({"ordinal": party}, baselines="ols")
fits = {"ordinal": party, "multinomial": party.update(family="multinomial")}
metrics = pd.DataFrame({name: fit.get_validation().metrics for name, fit in fits.items()})
print(table.round(3), metrics.round(3), sep="\n\n")

# %% [markdown]
# Each panel below sets the held-out probabilities of one rating against how often it was given.

# %%
party.get_validation().plot_calibration()
plt.show()

# %% [markdown]
# ## Conclusion
#
# Two combinations of the measurements tell nearly every penguin's species. Party identification needs two as
# well: the second makes the fit predict clearly better than the proportional odds model, and ignoring the
# order of the ratings gains next to nothing.

# %% tags=["remove-cell"]
# The claims in the text, checked.
assert species.dim == party.dim == 2 and validation.metrics["accuracy"] > 0.97
loadings = party.directions(standardized=True)
assert loadings["index1"].abs().idxmax() == "self_position"
assert loadings.loc["clinton_position", "index2"] * loadings.loc["dole_position", "index2"] < -0.3
assert (
    slopes.loc["conservative", "ci_upper"]
    < slopes.loc["liberal", "ci_lower"]
    < 0
    < slopes.loc["liberal", "ci_upper"]
)
assert table.loc["glm", "gap"] > 3 * table.loc["glm", "gap_se"]
assert metrics.loc["log loss", "ordinal"] < 1.02 * metrics.loc["log loss", "multinomial"]
