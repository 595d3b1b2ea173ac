# %% [markdown]
# # Getting started
#
# Five specifications of a car bear on its fuel economy: displacement, horsepower, weight, acceleration and
# model year. **How many combinations of the five does it take to predict miles per gallon, and which are
# they?**

# %%
import matplotlib.pyplot as plt
import pandas as pd

import adrstats as adr

cars = adr.datasets.load("auto_mpg")
result = adr.fit("mpg ~ displacement + horsepower + weight + acceleration + model_year", cars)
result

# %% [markdown]
# `adr.fit` fits $\mathrm{E}[Y \mid X = x] = g(B^\top x)$ for $\ell = 0, 1, 2, \ldots$ columns of $B$ and
# chooses $\ell$. The columns are the *directions*, $B^\top x$ is the *index*, and the smooth function $g$ is
# the *link*. A bare `result` shows what is already known. `summary()` adds cross-validation and tests.

# %%
print(result.summary())

# %% [markdown]
# ## The summary, line by line
#
# ### The heading
#
# | Line | Meaning |
# |---|---|
# | Rows | The rows used and dropped. Six cars have no horsepower. |
# | Held-out fit | How well the model predicts cars that it was not fitted to. Quote this one. |
# | Dimension | The chosen $\ell$, the rule that chose it, and how firm that choice is. |
# | Index | The class of the index. `sdr`, for sufficient dimension reduction, is the linear one. |
# | Link | The smooth's kernel and its effective degrees of freedom, which are 1 for a straight line. |
# | Variance | Shown if the spread follows the mean, in which case the noisier rows get less weight. |
# | In-sample fit | R-squared on the fitted rows, the noise's standard deviation in mpg, and the total df. |
#
# The Link line also says whether the smooth's basis was large enough, and the last line whether the solver
# converged. If either says no, a note tells you what to try.
#
# ### Effects
#
# Each row is the change in mpg for one unit of the variable, averaged over the cars. A model year adds about
# 0.7 mpg, and 1,000 pounds cost about 6. The p-value tests that the mean does not depend on the variable,
# given the others. Acceleration is correlated with mpg, but adds nothing detectable to weight and power.
#
# ### Risk by dimension
#
# Each row is a whole fit, and the star marks the chosen one. Row 0 predicts the mean for every car. Row
# `full` is a kernel regression on all five predictors, which shows what the reduction costs.
#
# | Column | Meaning |
# |---|---|
# | df | Effective degrees of freedom: the link's, the free loadings and the intercept. |
# | risk | Mean squared error on the fitted rows. It is optimistic for the larger fits. |
# | criterion | What decided. Lower is better, and a difference under 2 goes to the smaller dimension. |
# | CV risk, s.e. | Mean squared error on held-out rows, and its standard error. |
# | z, p-value | A test that this many directions are enough. A small p-value says that there are more. |
#
# Here the first direction removes most of the variance, and a second hardly moves the cross-validated risk.
# The full-rank fit is somewhat better, and the test of dimension 1 is borderline, so a little structure lies
# outside the index.
#
# ### Directions
#
# These loadings are on standardised predictors, so their sizes can be compared. Weight has the largest, and
# model year has the opposite sign. The overall sign is a convention, since the link can rise or fall.
#
# ### The model's form, and notes
#
# The test of the link asks whether a linear regression would do. It would not. Notes appear when the tables
# disagree, or when the fit needs attention.
#
# ## Plots

# %%
result.plot()
plt.show()

# %% [markdown]
# The top row has the risks, the criterion and the residuals. The residuals spread out as the fitted mean
# grows, which the standard errors and the intervals allow for. Below are the link, against the standardised
# index, and the loadings. The effect plots show the fit in each predictor's own units, averaged over the
# cars.

# %%
result.plot_effects()
plt.show()

# %% [markdown]
# ## What is a year of progress worth?
#
# The link absorbs any rescaling of the index, so only ratios of loadings are identified. `coefficients` fixes
# the loading of one predictor, the *pivot*, at 1. With weight as the pivot, each of the others is a number of
# pounds. Every table is a DataFrame.

# %%
coefficients = result.coefficients(pivots="weight")
print(coefficients.round(3))

# %% [markdown]
# ## Predicting
#
# Take one design, built in 1972 and again in 1980. `mean_ci` bounds the mean of such cars, and `obs_ci` the
# economy of a single one.

# %%
design = {"displacement": 120, "horsepower": 90, "weight": 2500, "acceleration": 15}
new = pd.DataFrame({**design, "model_year": [1972, 1980]}, index=["1972", "1980"])
predicted = result.get_prediction(new).summary_frame(alpha=0.05)
print(predicted.drop(columns="mean_se").round(1))

# %% [markdown]
# ## Conclusion
#
# One combination of the five predictors explains over four fifths of the variance in fuel economy on held-out
# cars, through a curved link. It is mostly weight set against model year: a car one year newer does as well
# as one that is a hundred pounds or so lighter. [How many dimensions?](2_dimension.py) takes up the choice of
# $\ell$, and [the exposure study](7_exposure_study.py) the reporting of effects.

# %% tags=["remove-cell"]
# ruff: noqa: B018 (a notebook shows a bare `result`)
# The claims in the text, checked.
risks, loadings = result.risks, result.directions(standardized=True)["index1"]
pvalues = result.predictor_tests()["pvalue"]
assert len(cars) - result.nobs == 6
assert risks.loc[1, "cv_risk"] < 0.2 * risks.loc[0, "cv_risk"]
assert abs(risks.loc[1, "cv_risk"] - risks.loc[2, "cv_risk"]) < risks.loc[1, "cv_se"]
assert loadings.idxmax() == "weight" and loadings.idxmin() == "model_year"
assert pvalues["acceleration"] > 0.05 and max(pvalues["weight"], pvalues["model_year"]) < 0.001
assert result.linearity_test()["pvalue"] < 0.001
assert 0.005 < result.dimension_tests().loc[1, "pvalue"] < 0.15
assert result.dim == 1 and result.full_rank_risk["gap"] < 0
slopes = result.get_slopes()["estimate"]
assert round(slopes["model_year"], 1) == 0.7 and round(1000 * slopes["weight"]) == -6
assert -160 < coefficients.loc[(1, "model_year"), "estimate"] < -80
