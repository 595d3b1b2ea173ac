# %% [markdown]
# # An exposure study, from the data to the paper
#
# The NHANES I follow-up study examined 1,629 US smokers in 1971 and again in 1982. About a quarter had quit
# by then. **How much weight does quitting add, and does that depend on age?**
#
# Quitters differ from the others, so the comparison must adjust for age, body size and smoking history. A
# regression needs the form of each of those terms. Here the index and the link estimate it.

# %%
import matplotlib.pyplot as plt
import pandas as pd
import statsmodels.formula.api as smf

import adrstats as adr

cohort = adr.datasets.load("nhefs").dropna(subset="weight_change")
covariates = ["age", "weight", "height", "cigarettes", "smoking_years"]
baseline = cohort.groupby("quit")[[*covariates, "weight_change"]].mean()
print(baseline.assign(people=cohort["quit"].value_counts()).round(1).T)

# %% [markdown]
# The 63 people with no weight in 1982 are excluded. Quitters gained 2.5 kg more than the others. But they
# are also older, and older people gained less, so that difference is confounded.
#
# ## The model
#
# The exposure and the continuous confounders go in the index, where they can have curved effects and
# interact. The categorical confounders go in `linear=`.
#
# The default rule for the dimension favours the simpler fit when the evidence is close. In an exposure study,
# structure that is left out is residual confounding. So we use `select="test"`, which adds directions until a
# test finds none missing.

# %%
formula = "weight_change ~ quit + " + " + ".join(covariates)
factors = "sex + race + education + exercise + activity"
result = adr.fit(formula, cohort, linear=factors, select="test")
print(result.summary())

# %% [markdown]
# ## Validation
#
# Check the model before reading its effects. `get_validation` predicts each person from a fit to the other
# folds.

# %%
validation = result.get_validation()
print(validation.metrics.round(2).to_string())
validation.plot_calibration()
plt.show()

# %% [markdown]
# The model explains about a tenth of the variance, so it cannot predict one person's weight change. An
# average effect needs less: that the predicted *means* are right. They follow the line of equality.
#
# ## Average effects
#
# `get_slopes` averages each variable's effect over the cohort, in kg for one unit of the variable. For a 0/1
# variable it is the difference between predicting everyone at 1 and everyone at 0, which epidemiologists call
# standardisation, or the g-formula.

# %%
slopes = result.get_slopes(variables=["quit", *covariates], adjust="holm")
print(slopes.round(3))

# %% [markdown]
# The estimate is that of the penalised fit. The limits and the p-value are corrected for its shrinkage, so
# the limits need not be symmetric. This p-value tests that the *average* effect is zero. The one in the
# summary tests that the variable has no effect of any shape.
#
# ## The results table
#
# `get_contrasts` takes changes that a reader can picture, of one variable or of several at once. `by`
# averages within the groups of any column of the rows that you pass.

# %%
cohort["age_group"] = pd.cut(cohort["age"], [24, 39, 54, 74], labels=["25 to 39", "40 to 54", "55 to 74"])
quitting = {"quit": (0, 1)}
by_age = result.get_contrasts(quitting, cohort, by="age_group").droplevel("contrast")
other_changes = {
    "Age, 60 vs 40 years": {"age": (40, 60)},
    "Weight in 1971, 10 kg more": {"weight": 10},
    "Cigarettes a day, Q3 vs Q1": {"cigarettes": "iqr"},
    "Cigarettes and years of smoking, Q3 vs Q1": {"cigarettes": "iqr", "smoking_years": "iqr"},
}
contrasts = pd.concat(
    [
        result.get_contrasts(quitting).set_axis(["Quitting, all"]),
        by_age.set_axis([f"Quitting, age {group}" for group in by_age.index]),
        result.get_contrasts(list(other_changes.values())).set_axis(list(other_changes)),
    ]
)
table = pd.DataFrame(
    {
        "Difference, kg": contrasts["estimate"].map("{:.1f}".format),
        "95% CI": [f"{row.ci_lower:.1f} to {row.ci_upper:.1f}" for row in contrasts.itertuples()],
        "p": ["<0.001" if pvalue < 0.001 else f"{pvalue:.3f}" for pvalue in contrasts["pvalue"]],
    }
)
print(table)

# %% [markdown]
# `table.to_latex()` and `table.to_html()` take it to a manuscript. Only the rows for quitting estimate an
# effect. The confounders were chosen for that exposure, so the other rows are adjusted associations.
#
# ## Sensitivity to the model
#
# The same contrast under other index classes, and under a linear model with a square for each covariate:

# %%
alternatives = {
    "Main model": result,
    "Single index": result.update(index="single", select="risk"),
    "Additive": result.update(index="additive", select="risk"),
}
sensitivity = pd.DataFrame(
    {name: fit.get_contrasts(quitting).iloc[0] for name, fit in alternatives.items()}
).T
sensitivity = sensitivity[["estimate", "ci_lower", "ci_upper"]]

squares = " + ".join(f"I({name} ** 2)" for name in covariates)
linear_models = {
    "OLS with squares": f"{formula} + {squares} + {factors}",
    "Unadjusted": "weight_change ~ quit",
}
for name, linear_formula in linear_models.items():
    ols = smf.ols(linear_formula, cohort).fit(cov_type="HC3")
    sensitivity.loc[name] = [ols.params["quit"], *ols.conf_int().loc["quit"]]
print(sensitivity.round(2))

# %% [markdown]
# ## The figure
#
# `get_effects` returns the curves that `plot_effects` draws, so you can draw them in a journal's style. With
# `simultaneous=True` the bands cover both curves at every age at once.

# %%
curves = result.get_effects({"age": range(25, 71), "quit": [0, 1]}, simultaneous=True)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), width_ratios=[3, 2], layout="constrained")
for level, label, color, style in [(1, "Quit", "#D55E00", "-"), (0, "Kept smoking", "#0072B2", "--")]:
    curve = curves[curves["quit"] == level]
    left.plot(curve["age"], curve["estimate"], style, color=color, label=label)
    left.fill_between(
        curve["age"], curve["ci_lower"], curve["ci_upper"], color=color, alpha=0.15, linewidth=0
    )
left.axhline(0, color="grey", linewidth=0.6)
left.set(xlabel="Age in 1971, years", ylabel="Mean weight change by 1982, kg", xlim=(25, 70))
left.legend(frameon=False, loc="lower left")
left.set_title("A. Standardised weight change", loc="left")

errors = (sensitivity[["ci_lower", "ci_upper"]].T - sensitivity["estimate"]).abs()
right.errorbar(sensitivity["estimate"], sensitivity.index, xerr=errors, fmt="o", color="black", capsize=3)
right.set(xlabel="Effect of quitting, kg (95% CI)", xlim=(0, 5), ylim=(len(sensitivity) - 0.5, -0.5))
right.set_title("B. Sensitivity to the model", loc="left")
for ax in (left, right):
    ax.spines[["top", "right"]].set_visible(False)
plt.show()

# %% [markdown]
# ## Conclusion
#
# Quitting added a little over 3 kg in eleven years, more than the unadjusted 2.5 kg. The adjusted models
# agree to within half a kilogram, and the data show no clear difference between the age groups. Weight change
# itself falls with age, and faster among the old.
#
# To read the estimate as causal, assume that no confounder is missing, and that the people lost to follow-up
# are like the others with the same covariates. No fit can check that. The curves set age in every row and
# leave the years of smoking as they are, so near age 25 they average over combinations that cannot occur.

# %% tags=["remove-cell"]
# The claims in the text, checked.
assert len(cohort) == 1629 - 63 and 0.2 < cohort["quit"].mean() < 0.3
assert round(baseline["weight_change"].diff()[1], 1) == 2.5 and baseline["age"].diff()[1] > 0
assert 0.07 < validation.metrics["R-squared"] < 0.14
calibration = validation.get_calibration()
assert ((calibration["observed"] - calibration["predicted"]).abs() < 3 * calibration["se"]).all()
effect = contrasts.loc["Quitting, all", "estimate"]
assert 3 < effect < 3.6 and abs(slopes.loc["quit", "estimate"] - effect) < 1e-6
adjusted = sensitivity["estimate"].drop("Unadjusted")
assert adjusted.max() - adjusted.min() < 0.5
assert ((by_age["ci_lower"] < effect) & (effect < by_age["ci_upper"])).all()
smokers = curves[curves["quit"] == 0].set_index("age")["estimate"]
assert smokers[50] - smokers[70] > smokers[30] - smokers[50] > 0
