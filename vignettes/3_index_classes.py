# %% [markdown]
# # Choosing an index class, and writing your own
#
# The strength of concrete depends on seven ingredients and on its age. **Which kind of index predicts the
# strength of a new mix best, and how close does the engineer's water-to-binder ratio come?**
#
# Most mixes were tested at several ages. To judge predictions for new mixes, all the specimens of one mix
# must be held out together, so the mix is the group. Some recipes are listed twice with different rounding,
# which rounding to whole kilograms undoes.

# %%
import matplotlib.pyplot as plt
import numpy as np

import adrstats as adr

concrete = adr.datasets.load("concrete")
recipe = concrete.drop(columns=["age", "strength"]).round()
concrete["mix"] = recipe.groupby(list(recipe)).ngroup()
print(f"{len(concrete)} specimens of {concrete.mix.nunique()} mixes")

# %% [markdown]
# ## Four built-in classes
#
# | `index=` | The index | Its dimension counts |
# |---|---|---|
# | `"single"` | One linear combination | Directions, at most one |
# | `"sdr"` | Several linear combinations, under a joint link | Directions |
# | `"warped"` | The same, after a learned monotone transformation of each predictor | Directions |
# | `"additive"` | Single predictors, each with its own smooth | Predictors |
#
# `"ppr"`, `"subset"`, `"quadratic"` and `"neural"` are the others. `max_dim` limits the directions, since
# more are hard to read.

# %%
formula = "strength ~ . - mix"
fits = {
    "single": adr.fit(formula, concrete, index="single", groups="mix"),
    "sdr": adr.fit(formula, concrete, index="sdr", groups="mix", max_dim=3),
    "warped": adr.fit(formula, concrete, index="warped", groups="mix", max_dim=2),
    "additive": adr.fit(formula, concrete, index="additive", groups="mix"),
}

# %% [markdown]
# The warped fit says which predictors need a transformation. Age does: concrete gains strength fast in its
# first weeks, and slowly after.

# %%
fits["warped"].plot_transformations()
plt.show()

# %% [markdown]
# ## An index of your own
#
# Engineers predict strength from the ratio of binder to water. Slag and fly ash count as binder, but a
# kilogram of either is worth only some fraction of a kilogram of cement:
#
# $$
# h(x) = \left( \frac{\text{cement} + k_1 \, \text{slag} + k_2 \, \text{fly ash}}{\text{water}},
# \; \log \text{age} \right).
# $$
#
# Write a start and the formula. The package fits $k_1$ and $k_2$ along with the link.


# %%
class BinderRatio(adr.Index):
    dim = 2
    names = ("slag", "fly_ash")

    def start(self, x):
        return [0.5, 0.5]

    def __call__(self, k, x):
        cement, slag, fly_ash, water, age = x.T  # in the order of the formula
        return np.column_stack([(cement + k[0] * slag + k[1] * fly_ash) / water, np.log(age)])


custom = adr.fit(
    "strength ~ cement + slag + fly_ash + water + age", concrete, index=BinderRatio(), groups="mix"
)
print(custom)

# %%
ax = custom.plot_link()
ax.set(xlabel="Binder over water", ylabel="log(age in days)")
plt.show()

# %% [markdown]
# ## Comparing them
#
# Dimensions of different classes count different things, so compare held-out error. `adr.compare` repeats
# each whole fit on the same folds, beside kernel regression, nearest neighbours and least squares. `gap` is
# the distance from the best, and `gap_se` its paired standard error.

# %%
table = adr.compare({**fits, "binder ratio": custom}).sort_values("cv_risk")
print(table.round(1))

# %%
figure, ax = plt.subplots(figsize=(6, 3), layout="constrained")
ax.errorbar(table["cv_risk"], table.index, xerr=table["cv_se"], fmt="o", color="#0072B2", capsize=3)
ax.set(xlabel="Mean squared error on new mixes ± s.e., MPa²", xlim=(0, None))
ax.invert_yaxis()
plt.show()

# %% [markdown]
# `index="auto"` makes such a comparison of the built-in classes and keeps the best, with the table in
# `comparison`. When only prediction matters, `index="ensemble"` weights several of them.
#
# ## Conclusion
#
# One linear index is too few for concrete. Three directions, or an additive model, have less than half the
# error of least squares. The binder ratio is not the best predictor, but with two parameters it far outdoes
# the single index. It also gives an answer that an engineer can use. These are the kilograms of cement
# that a kilogram of each is worth: both are below one, and slag is worth more than fly ash.

# %%
efficiency = custom.describe_index()["Parameters"]["estimate"]
print(efficiency.round(2).to_string())

# %% tags=["remove-cell"]
# The claims in the text, checked.
risk = table["cv_risk"]
assert (risk[["sdr", "additive"]] < 0.5 * risk["ols"]).all()
assert risk.min() < risk["binder ratio"] < 0.75 * risk["single"]
assert 0 < efficiency["fly_ash"] < efficiency["slag"] < 1
at_age = {days: fits["warped"].predict(concrete.assign(age=days)).mean() for days in (3, 28, 90)}
assert at_age[28] - at_age[3] > at_age[90] - at_age[28] > 0
