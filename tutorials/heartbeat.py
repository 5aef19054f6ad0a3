# %% [markdown]
# # Removing a mother's heartbeat to see the foetus's
#
# Leads on the abdomen of a pregnant woman show her own heart far more than her child's. We find
# the factors that are hers, and take them out of the leads. Blinks in an EEG go the same way.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import find_peaks
from sklearn.decomposition import FastICA

import unbraid

example = unbraid.datasets.fetch_fetal_ecg()
data, leads = example.data, example.data.arrays[0]
seconds = np.arange(len(leads)) * data.period
print(data, example.credit, sep="\n")

# %% [markdown]
# ## Fit
#
# To clean a signal, ask for as many factors as there are channels, so that nothing is left over.
# Voltages add up in the body, so we know that the mixing is linear, and say so. On ten seconds of
# data a network could only lose by its freedom.

# %%
model = unbraid.ContrastiveICA(n_components=8, encoder="linear", random_state=0).fit(data)
factors = model.transform(data)

# %% [markdown]
# ## Choose what to remove
#
# The chest leads show only the mother, so they tell when her heart beats. A factor is hers if it
# does the same thing at each of her beats.

# %%
chest = np.abs(leads[:, 6] - np.median(leads[:, 6]))
beats = find_peaks(chest, height=2.5 * chest.std(), distance=120)[0]
around = beats[(beats >= 15) & (beats < len(leads) - 15), None] + np.arange(-15, 16)


def are_hers(sources):
    return sources[around].mean(axis=0).var(axis=0) > 0.5 * sources.var(axis=0)


hers = are_hers(factors)
cleaned = model.remove(leads, np.flatnonzero(hers))

figure, axes = plt.subplots(8, figsize=(10, 6), sharex=True, layout="constrained")
for ax, name, factor, is_hers in zip(
    axes, model.get_feature_names_out(), factors.T, hers, strict=True
):
    ax.plot(seconds, factor, c="C3" if is_hers else "C0", lw=0.6)
    ax.set_ylabel(name, rotation=0, ha="right")
    ax.set_yticks([])
axes[0].set_title("The factors. The mother's are red")
axes[-1].set_xlabel("seconds")
plt.show()

# %% [markdown]
# ## Beside FastICA

# %%
ica = FastICA(8, random_state=0, max_iter=1000)
sources = ica.fit_transform(leads)
by_ica = ica.inverse_transform(sources * ~are_hers(sources))

versions = {"As recorded": leads, "unbraid": cleaned, "FastICA": by_ica}
figure, axes = plt.subplots(3, figsize=(10, 5), sharex=True, sharey=True, layout="constrained")
for ax, (name, signal) in zip(axes, versions.items(), strict=True):
    her_beat, at_first = (one[around, :5].mean(axis=0).var(axis=0).sum() for one in (signal, leads))
    print(
        f"{name}: her beat in the abdominal leads is at {10 * np.log10(her_beat / at_first):.0f} dB"
    )
    ax.plot(seconds[:1250], signal[:1250, 0], lw=0.7)
    ax.set(title=name, ylabel=data.channels[0])
axes[-1].set_xlabel("seconds")
plt.show()

# %% [markdown]
# The small, quick beats that remain are the child's. **FastICA does this as well as unbraid**, and
# in a fraction of the time: a linear mixture of spiky sources is what it was made for. unbraid
# adds a verdict, and `remove` works the same where the mixing is not linear.
#
# On the command line, `unbraid remove run/ FILE --factors 1,2 -o cleaned.csv` does the removing.
