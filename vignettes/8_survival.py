# %% [markdown]
# # Survival: one prognostic index from many measurements
#
# Between 1974 and 1984 the Mayo Clinic registered 418 patients with primary biliary cholangitis, a slow
# disease of the liver. The Mayo risk score combines five measurements in one Cox model. **Is one score
# enough, and what does it mean for a patient?**
#
# Follow-up is censored in July 1986 or at a transplant.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import adrstats as adr

patients = adr.datasets.load("pbc").assign(years=lambda rows: rows.days / 365.25)
print(patients[["years", "died", "age", "bilirubin", "albumin", "prothrombin", "edema"]].head().round(1))

# %% [markdown]
# ## The model
#
# $$
# \lambda(t \mid x) = \lambda_0(t) \exp g(B^\top x)
# $$
#
# `Surv()` on the left makes it a Cox model. R's `coxph` takes one direction and a straight $g$ for granted.
# Here the data choose both.

# %%
formula = "Surv(years, died) ~ age + log(bilirubin) + albumin + log(prothrombin) + edema"
result = adr.fit(formula, patients)
print(result.summary())

# %% [markdown]
# One direction is enough, and bilirubin leads it. The held-out concordance is the chance that, of two
# patients, the one who dies first had the higher score.
#
# The link is a straight line. The test of linearity hints at a bend, too slight for the fit to take it up.

# %%
result.plot_link()
plt.show()

# %% [markdown]
# ## Hazard ratios
#
# The summary gives them per unit. `get_contrasts` takes any change, in the data's own units.

# %%
ratios = result.get_contrasts({"bilirubin": (1, 2)}, scale="ratio")
print(ratios.drop(columns="pvalue").round(2))

# %% [markdown]
# ## Survival curves
#
# These three patients are 50 years old, and differ only in bilirubin, for which about 1 mg/dl is normal.

# %%
new = pd.DataFrame({"age": 50, "bilirubin": [1, 3, 10], "albumin": 3.5, "prothrombin": 10.6, "edema": 0})
five_years = result.get_survival(new, times=[5])
print(five_years.round(2))
result.plot_survival(new)
plt.show()

# %% [markdown]
# ## Are the hazards proportional?
#
# The check is R's `cox.zph`, for the index as a whole and for each linear term. To check one predictor, move
# it to `linear=`.

# %%
checked = result.update(". ~ . - log(prothrombin)", linear="log(prothrombin)")
proportionality = checked.proportional_hazards_tests()
print(result.proportional_hazards_tests().round(3), proportionality.round(3), sep="\n\n")

# %% [markdown]
# The index passes, but the effect of clotting time on its own changes during follow-up. Its hazard ratio is
# an average over time.
#
# ## Did the drug work?
#
# 312 of the patients were randomised to penicillamine or placebo. The treatment goes beside the index, and
# `strata()` gives each histologic stage a baseline hazard of its own.

# %%
trial = result.update(". ~ . + strata(stage)", linear="treatment")
drug = trial.get_contrasts({"treatment": ("placebo", "penicillamine")}, scale="ratio")
print(drug.round(2))

# %% [markdown]
# ## Against the usual Cox model
#
# `compare` repeats the whole fit, with its choice of dimension, in each fold. The row `glm` is the linear Cox
# model.

# %%
table = adr.compare({"index": result}, baselines="ols")
print(table.round(3))

# %% [markdown]
# ## Conclusion
#
# The data support the Mayo score's form: one direction, with no gain from a second, and held-out risk within
# noise of the linear Cox model's. Bilirubin matters most. The trial shows no effect of penicillamine, within
# wide limits.

# %% tags=["remove-cell"]
# The claims in the text, checked.
assert result.dim == 1 and result.dimension_tests().loc[1, "pvalue"] > 0.05
assert result.directions(standardized=True)["index1"].idxmax() == "log(bilirubin)"
assert "straight line" in str(result.summary()) and result.linearity_test()["pvalue"] < 0.1
assert five_years["survival"].is_monotonic_decreasing
assert result.proportional_hazards_tests().loc["index", "pvalue"] > 0.05
assert proportionality.loc["log(prothrombin)", "pvalue"] < 0.05
assert trial.nobs <= 312 and drug["ci_lower"].item() < 1 < drug["ci_upper"].item()
assert (table["gap"] <= 2 * table["gap_se"]).all()
