# %% [markdown]
# # From spikes to a heading
#
# Some cells in a mouse's thalamus fire when its head points their way. Here we get that direction
# back from the spikes alone, and look at the tracked heading only afterwards, to check.
#
# With your own data, start from `unbraid.read("session.nwb", bin="100ms")` or from
# `unbraid.Recordings.from_spikes(times, unit_ids, bin="100ms")`.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter1d
from sklearn.decomposition import PCA

import unbraid

example = unbraid.datasets.fetch_head_direction()
counts, heading = example.data.arrays[0], example.labels["heading"].to_numpy()
print(example.data, example.credit, sep="\n")

# %% [markdown]
# ## Fit
#
# A direction needs two factors, like a cosine and a sine. The fit finds out for itself that these
# are counts, and weighs several widths of smoothing. We keep the last fifth of the time for the
# check.

# %%
cut = len(counts) * 4 // 5
training = unbraid.Recordings(counts[:cut], period=example.data.period)
model = unbraid.ContrastiveICA(n_components=2, random_state=0).fit(training)
print(f"{model.features_}; the width that weighs most is {model.smoothing_}")
print(unbraid.diagnose(model, training))

# %% [markdown]
# The verdict is `subspace`, and here that is the best one there is: a circle has no axes, but its
# angle is found. `angles` gives it. Where it is 0 and which way it turns are arbitrary, so we align
# those two things with the tracking, on the training rows.
#
# ## Beside PCA
#
# By hand, one would smooth the square roots of the counts and take two principal components.

# %%
factors, rings = model.transform(counts), model.angles(counts)
smooth = gaussian_filter1d(np.sqrt(counts.astype(float)), 1, axis=0)
components = PCA(2, whiten=True).fit(smooth[:cut]).transform(smooth)


def aligned(angle):
    agreements = {sign: np.nanmean(np.exp(1j * (heading - sign * angle))[:cut]) for sign in (1, -1)}
    sign = max(agreements, key=lambda sign: abs(agreements[sign]))
    return (sign * angle + np.angle(agreements[sign])) % (2 * np.pi)


angles = {"unbraid": aligned(rings[:, 0]), "PCA": aligned(np.arctan2(*components.T))}
for name, angle in angles.items():
    errors = np.degrees(np.abs(np.angle(np.exp(1j * (angle - heading)))))[cut:]
    median, worst_tenth = np.nanpercentile(errors, [50, 90])
    print(f"{name}: median error {median:.1f}°, and over {worst_tenth:.0f}° in a tenth of the bins")

# %%
layout = [["spikes", "spikes", "unbraid"], ["angle", "angle", "PCA"]]
figure, axes = plt.subplot_mosaic(layout, figsize=(10, 5), layout="constrained")
shown = slice(cut, cut + 1200)
seconds = np.arange(len(counts[shown])) * example.data.period
preferred = np.angle(np.exp(1j * angles["unbraid"]) @ counts) % (2 * np.pi)
raster = (counts[shown] / counts.std(0).clip(min=0.5))[:, np.argsort(preferred)].T
extent = 0, seconds[-1], 0, len(raster)
axes["spikes"].imshow(raster, "Greys", aspect="auto", origin="lower", extent=extent, vmax=4)
axes["spikes"].set(title="Spike counts that the fit has not seen", ylabel="unit")
axes["angle"].plot(seconds, np.degrees(heading[shown]), ".", c="0.7", ms=6, label="tracked")
axes["angle"].plot(seconds, np.degrees(angles["unbraid"][shown]), ".", ms=2, label="unbraid")
axes["angle"].set(title="The heading", xlabel="seconds", ylabel="degrees", xlim=extent[:2])
axes["angle"].legend(markerscale=2, loc=(0.29, 0.45))
for name, points in (("unbraid", factors), ("PCA", components)):
    axes[name].scatter(*points[cut:].T, c=heading[cut:], s=2, cmap="hsv")
    axes[name].set(title=f"{name}, by tracked heading", xticks=[], yticks=[], aspect=1)
plt.show()

# %% [markdown]
# PCA finds a loop too, but a triangle, along which the angle runs unevenly. Its error is over
# twice as large. A decoder that is given the tracking could correct much of that; unbraid
# needs none, and says by itself that there is a ring.
#
# On the command line, `unbraid fit FILE -n 2 -o run/` writes the same angle as `angle_1`.
