# %% [markdown]
# # Watching a pump for faults
#
# Eight sensors watch a water pump. We learn what is ordinary for it, and raise an alarm when a row
# is not. The recording has no faults, so **we add our own**.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import unbraid

example = unbraid.datasets.fetch_pump()
sensors = pd.DataFrame(example.data.arrays[0], columns=example.data.channels)
print(list(sensors), example.credit, sep="\n")

# %% [markdown]
# ## Three kinds of rows
#
# One part is for the fit, one for the threshold, and one for the test. The rig warms up throughout
# the recording, and a model raises an alarm in any state that it has never seen. So each part takes
# blocks from all of the time. With your own machine, train on every state that is ordinary.

# %%
blocks = [sensors.iloc[rows] for rows in np.array_split(np.arange(len(sensors)), 30)]
training, ordinary, test = blocks[::3], blocks[1::3], blocks[2::3]

model = unbraid.ContrastiveICA(n_components=3, smoothing=1, random_state=0).fit(training)
pca = make_pipeline(StandardScaler(), PCA(3)).fit(pd.concat(training))
scorers = {"unbraid": model.score_samples, "PCA": pca.score_samples}
thresholds = {
    name: np.quantile(score(pd.concat(ordinary)), 0.01) for name, score in scorers.items()
}

# %% [markdown]
# A score is a log density: low is unusual. Each threshold is set for one false alarm in a hundred
# rows. The usual choice, probabilistic PCA, gets the same treatment.
#
# ## Faults
#
# In each twentieth row, one sensor reads too high by four standard deviations. The table has the
# percentage of those rows that raise an alarm.

# %%
test = pd.concat(test, ignore_index=True)
is_fault = np.arange(len(test)) % 20 == 10


def alarms(name, table):
    return scorers[name](table) < thresholds[name]


def with_fault(sensor):
    return test.assign(**{sensor: test[sensor] + 4 * sensors[sensor].std() * is_fault})


caught = pd.DataFrame(
    {name: [alarms(name, with_fault(one))[is_fault].mean() for one in sensors] for name in scorers},
    index=sensors.columns,
)
caught.loc["(false alarms)"] = [alarms(name, test).mean() for name in scorers]
print((100 * caught).round().astype(int))

# %%
faulty = with_fault("Thermocouple")
figure, axes = plt.subplots(3, figsize=(10, 5.5), sharex=True, layout="constrained")
axes[0].plot(faulty["Thermocouple"], lw=0.6)
axes[0].set(title="Faults added to one sensor", ylabel="Thermocouple")
for ax, (name, score) in zip(axes[1:], scorers.items(), strict=True):
    ax.scatter(faulty.index, score(faulty), c=np.where(is_fault, "C3", "0.6"), s=3)
    ax.axhline(thresholds[name], c="k", lw=0.8)
    ax.set(title=f"{name}: faults in red, alarms under the line", ylabel="score", yscale="symlog")
axes[-1].set_xlabel("row of the test")
plt.show()

# %% [markdown]
# **PCA catches about as many faults here**, with more false alarms. Both doubt the same stretch
# near the end, which is unlike the training blocks. Each sensor is mostly its own noise around one
# slow warming, which a Gaussian describes well. A nonlinear model has more to offer where a machine
# moves between states.
#
# On the command line, `unbraid transform run/ FILE --scores -o scores.csv` adds each row's score.
