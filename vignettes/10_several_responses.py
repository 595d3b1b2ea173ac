# %% [markdown]
# # Several responses on one index
#
# A Tecator Infratec Food and Feed Analyzer recorded the near-infrared spectra of 215 meat samples in 100
# channels, and a laboratory measured their water, fat and protein. **How many summaries of the spectrum do
# the three contents need?**
#
# 22 rows are copies of others, so we drop them. We fit on 150 samples, and keep the last 43 for a test.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import adrstats as adr

meats = adr.datasets.load("meats").drop_duplicates()
contents = ["water", "fat", "protein"]
print(meats[contents].corr().round(2))

# %% [markdown]
# Neighbouring channels are nearly collinear. As is usual with spectra, we replace them by their leading
# principal components, learned from the training samples.

# %%
spectra = meats.drop(columns=contents)
spectra -= spectra[:150].mean()
components = (spectra @ np.linalg.svd(spectra[:150]).Vh[:15].T).add_prefix("pc")
samples = meats[contents].join(components)
train, test = samples[:150], samples[150:]

# %% [markdown]
# ## The model
#
# $$
# Y_k = g_k(B^\top x) + \varepsilon_k, \qquad \varepsilon \sim N(0, \Sigma)
# $$
#
# `cbind()` on the left gives each response its own link on a shared index. The errors may be correlated, and
# the responses may have different units.

# %%
result = adr.fit("cbind(water, fat, protein) ~ .", train)
roles = result.describe_index()["What each direction moves"]
print(f"Dimension: {result.dim}", roles.round(3), result.shape_parameters.round(2), sep="\n\n")

# %% [markdown]
# The first direction carries nearly all of water and fat, which are close to mirror images. Protein depends
# more on the later ones. The plot has a row for each response and a column for each direction.

# %%
result.plot_link()
plt.show()

# %% [markdown]
# ## Errors on the test samples
#
# The links along the first direction bend, which a linear calibration cannot follow. We compare with least
# squares on the same components, and with a fit of each response alone.

# %%
terms = " + ".join(components)
linear = result.update(". ~ 1", linear=terms)
separate = pd.DataFrame({name: adr.fit(f"{name} ~ {terms}", train).predict(test) for name in contents})
predictions = {
    "shared index": result.predict(test),
    "an index each": separate,
    "least squares": linear.predict(test),
}
errors = pd.DataFrame(
    {name: np.sqrt(((each - test[contents]) ** 2).mean()) for name, each in predictions.items()}
)
print("Root mean squared error, in percentage points", errors.round(2), sep="\n")

# %% [markdown]
# ## Intervals for a new sample
#
# `get_prediction` has a column for each response. The `obs` limits are for a laboratory's measurement.

# %%
intervals = result.get_prediction(test).summary_frame()
print(intervals.iloc[0].unstack().round(1))
is_covered = (intervals["obs_ci_lower"] <= test[contents]) & (test[contents] <= intervals["obs_ci_upper"])
print("Share of the test samples inside their 95% limits", is_covered.mean().round(2), sep="\n")

# %% [markdown]
# ## Conclusion
#
# A few summaries of the 100 channels serve all three contents, and one of them does most of the work. The
# shared index more than halves the error of least squares for water and fat. Separate fits predict about as
# well, but give no common description.

# %% tags=["remove-cell"]
# The claims in the text, checked.
assert len(meats) == 193 and 2 <= result.dim <= 5
assert roles.loc["index1", "protein"] < 0.9 < roles.loc["index1", ["water", "fat"]].min()
assert (errors["shared index"] < errors["least squares"] / 2)[["water", "fat"]].all()
assert 0.7 < errors["shared index"].mean() / errors["an index each"].mean() < 1.4
assert is_covered.mean(axis=None) > 0.85
