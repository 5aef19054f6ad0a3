# %% [markdown]
# # Cleaning an EEG
#
# A blink is many times as large as the brain's own signals. We find it as a factor and take it out,
# beside MNE's ICA. This needs `pip install 'unbraid[eeg]'`.

# %%
import matplotlib.pyplot as plt
import mne
import numpy as np
from scipy.signal import find_peaks

import unbraid

mne.set_log_level("error")
example = unbraid.datasets.fetch_eeg()
info = mne.create_info(example.data.channels, 1 / example.data.period, "eeg")
raw = mne.io.RawArray(1e-6 * example.data.arrays[0].T, info).filter(1, None)
raw.set_montage(mne.channels.read_custom_montage(example.path))
count = len(raw.ch_names)
print(raw, example.credit, sep="\n")

# %% [markdown]
# As for any ICA, slow drifts were filtered out first.
#
# ## Two fits
#
# Electrodes mix their sources linearly, so we ask for a linear model, with a factor for each
# channel. `smoothing=1` makes sure that it has no memory. It then has `components_` and `mixing_`,
# as FastICA does, and can clean epochs and evoked responses too.

# %%
model = unbraid.ContrastiveICA(count, encoder="linear", smoothing=1, random_state=0).fit(raw)
ica = mne.preprocessing.ICA(count, method="fastica", random_state=0).fit(raw)

# The blink is the factor that is largest at FPz, just above the eyes.
front = raw.ch_names.index("FPz")
maps = {"unbraid": model.mixing_, "MNE": ica.get_components()}
blink = {name: int(np.abs(mixing[front]).argmax()) for name, mixing in maps.items()}

# %% [markdown]
# ## Can that factor be trusted?
#
# An ICA always gives as many components as were asked for, and does not say which are real. The
# diagnosis fits twice more, on halves of the time, and says which come back.

# %%
found = unbraid.diagnose(model, raw).factors
numbers = ["status", "reliability", "replication", "separation"]
print(found[numbers].iloc[[blink["unbraid"]]].round(2).to_string())
print(f"{(found['replication'] > 0.9).sum()} of {count} factors come back at 0.9 or more.")

# %% [markdown]
# ## Taking it out

# %%
cleaned = {
    "before": raw,
    "unbraid": model.remove(raw, [blink["unbraid"]]),
    "MNE": ica.apply(raw.copy(), exclude=[blink["MNE"]]),
}
peaks = find_peaks(raw.get_data()[front], height=150e-6, distance=64)[0]
offsets = np.arange(-64, 64)
rows = peaks[(peaks > 64) & (peaks < raw.n_times - 64), None] + offsets

figure, axes = plt.subplots(1, 3, figsize=(10, 3), width_ratios=[1, 1, 2.5], layout="constrained")
for ax, (name, mixing) in zip(axes, maps.items(), strict=False):
    weights = mixing[:, blink[name]] * np.sign(mixing[front, blink[name]])
    mne.viz.plot_topomap(weights, raw.info, axes=ax, show=False)
    ax.set_title(f"The blink, by {name}")
for name, one in cleaned.items():
    mean = 1e6 * one.get_data()[front][rows].mean(axis=0)
    axes[2].plot(offsets / raw.info["sfreq"], mean, label=f"{name}: {np.ptp(mean):.0f} µV")
axes[2].set(title=f"The mean of {len(rows)} blinks at FPz", xlabel="seconds", ylabel="µV")
axes[2].legend()
plt.show()

# %% [markdown]
# **Both remove the blink about equally well.** What unbraid adds is the answer to which factors
# come back. Leave the others in, or remove them only together.
#
# On the command line, the report has a scalp map and a spectrum for each factor:
#
#     unbraid fit filtered_raw.fif -n 32 --encoder linear --smoothing 1 -o run/
#     unbraid remove run/ filtered_raw.fif --factors 1 -o clean_raw.fif
