# %% [markdown]
# # Coming from R
#
# You use MAVE, dr, `ppr` or mgcv. **What is the call here, and does it give the same answer?** Each section
# has the R call, ours, and R's numbers beside ours. R's were recorded with R 4.2.2, MAVE 1.3.11, dr 3.0.11
# and mgcv 1.8-41, from the root of a checkout.
#
# ```r
# cars <- na.omit(read.csv("datasets/auto_mpg.csv"))
# f <- mpg ~ displacement + horsepower + weight + acceleration + model_year
# ```

# %%
import matplotlib.pyplot as plt
import numpy as np

import adrstats as adr

cars = adr.datasets.load("auto_mpg").dropna()
formula = "mpg ~ displacement + horsepower + weight + acceleration + model_year"

# %% [markdown]
# The formula is a string, and is otherwise R's: `y ~ . - id`, `log(x)`, `I(x^2)` and `factor(g)` all work.
# [The formulas page](../docs/formulas.md) has the rest, and [another](../docs/coming_from_r.md) lists the
# differences from R.
#
# ## MAVE
#
# ```r
# library(MAVE)
# m <- mave(f, cars, method = "meanMAVE", max.dim = 5)
# mave.dim(m)
# coef(m, dim = 1)
# ```
#
# One call fits every dimension and chooses among them.

# %%
result = adr.fit(formula, cars)
directions = result.directions(dim=1).set_axis(["adrstats"], axis=1)
directions["MAVE"] = [0.011161, 0.077135, 0.007826, -0.031100, -0.996442]
print(directions.round(4))

agreement = (cars[directions.index] @ directions).corr().loc["adrstats", "MAVE"]
print(f"Correlation of the two indices: {agreement:.4f}")

# %% [markdown]
# `mave.dim` chooses two directions, by a cross-validation score of 1.99 against 2.07 for one. Here the
# criterion judges the second not worth its parameters. `result.summary()` has both risks, and adds what MAVE
# lacks: tests of the dimension, and standard errors.
#
# ## dr
#
# ```r
# library(dr)
# s <- dr(f, cars, method = "sir", nslices = 8)
# s$evalues
# dr.test(s)
# dr.coordinate.test(s, ~ . - weight)
# ```

# %%
sir = adr.classical(formula, cars, method="sir", nslices=8)
eigenvalues = sir.eigenvalues.to_frame("adrstats")
eigenvalues["dr"] = [0.8850823, 0.1424970, 0.0776492, 0.0077467, 0.0035321]
print(eigenvalues.round(7), end="\n\n")

tests = sir.dimension_tests().assign(dr_statistic=[437.6709, 90.7186, 34.8598, 4.4213])
print(tests.round(4), end="\n\n")
print(sir.coordinate_tests().round(4))

# %% [markdown]
# These are the same numbers. SIR's tests ask about the whole distribution of mpg, and assume that the
# predictors are linearly related. Those of `adr.fit` ask about the mean and do not assume that, so the two
# can give different dimensions.
#
# ## ppr
#
# ```r
# p <- ppr(f, data = cars, nterms = 2, max.terms = 4)
# mean(resid(p)^2)
# plot(p)
# ```
#
# Leave out `dim=` to have the number of terms chosen. By default `adr.fit` gives noisier rows less weight
# when the spread follows the mean, as it does here. `ppr` and `gam` do not, so we turn that off to compare.

# %%
unweighted = adr.Smooth(reweight=False)
ppr = adr.fit(formula, cars, index="ppr", dim=2, link=unweighted)
print(f"Mean squared residual: {np.mean(ppr.resid**2):.2f} here, 6.44 in R")
ppr.plot_link()
plt.show()

# %% [markdown]
# ## mgcv
#
# ```r
# library(mgcv)
# g <- gam(mpg ~ s(displacement) + s(horsepower) + s(weight) + s(acceleration) +
#          s(model_year), data = cars, method = "REML")
# predict(g, cars[c(1, 150, 390), ], se.fit = TRUE)
# plot(g, pages = 1)
# ```
#
# There is no `s()`: with `index="additive"` each term gets a smooth, and terms that should stay straight go
# in `linear=`. `dim=5` keeps all five, as `gam` does. Without it, null predictors are dropped.

# %%
gam = adr.fit(formula, cars, index="additive", dim=5, link=unweighted)
predicted = gam.get_prediction(cars.iloc[[0, 149, 389]]).summary_frame()[["mean", "mean_se"]]
predicted["mgcv_fit"], predicted["mgcv_se"] = [15.85, 29.27, 33.44], [0.66, 0.47, 0.73]
print(predicted.round(2))
gam.plot_link()
plt.show()

# %% [markdown]
# ## All on the same folds
#
# The three fits are the same kind of object, so one call compares them.

# %%
table = adr.compare(result, ppr, gam, baselines="ols")
print(table.round(2))

# %% [markdown]
# ## Equivalent calls
#
# | R | adrstats |
# |---|---|
# | `summary(m)`, `plot(m)` | `result.summary()`, `result.plot()` |
# | `coef(m, dim = 2)`, `dr.basis(s, 2)` | `result.directions(dim=2)` |
# | `mave.data(m, x, dim = 2)`, `dr.directions(s)` | `result.transform(new, dim=2)` |
# | `predict(g, new, type = "response")` | `result.predict(new)` |
# | `predict(g, new, type = "link")` | `result.predict(new, which="linear")` |
# | `fitted(g)`, `resid(g, type = "response")` | `result.fittedvalues`, `result.resid` |
# | `AIC(g)` | `result.aic` |
# | `gam.check(g)` | `result.plot_diagnostics()`, and the Link line of the summary |
# | `update(g, . ~ . - s(weight))` | `result.update(". ~ . - weight")` |
# | `anova(small, big, test = "F")` | `adr.anova(small, big)` |
# | `family = binomial`, `weights = w` | `family="binomial"`, `weights="w"` |
# | `family = nb()`, `tw()`, `betar()` | `family="negative_binomial"`, `"tweedie"`, `"beta"` |
# | `s(site, bs = "re")`, lme4's `(1 \| site)` | `+ (1 \| site)` |
# | `coxph(Surv(time, event) ~ x)` | `adr.fit("Surv(time, event) ~ x", data)` |
# | `avg_slopes(g)`, `avg_comparisons(g)` | `result.get_slopes()`, `result.get_contrasts(changes)` |
# | `saveRDS(g, file)`, `readRDS(file)` | `result.save(file)`, `adr.load(file)` |
#
# ## Conclusion
#
# On these data SIR matches dr to the digits shown. The first direction is all but MAVE's, projection pursuit
# fits about as closely as `ppr`, and the additive predictions are within a standard error of mgcv's. All
# three fits beat least squares. mgcv still offers much that is not here: a choice of basis for each term,
# random slopes and correlated errors.

# %% tags=["remove-cell"]
# The claims in the text, checked.
assert result.dim == 1 and agreement > 0.99
assert np.allclose(eigenvalues["adrstats"], eigenvalues["dr"], rtol=0, atol=1e-7)
assert np.allclose(tests["statistic"], tests["dr_statistic"], rtol=0, atol=1e-4)
assert abs(np.mean(ppr.resid**2) / 6.44 - 1) < 0.15
assert ((predicted["mean"] - predicted["mgcv_fit"]).abs() < predicted["mgcv_se"]).all()
assert table["cv_risk"].idxmax() == "ols"
