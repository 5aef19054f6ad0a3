# %% [markdown]
# # Watching a pump for faults
#
# Eight sensors watch a water pump. We learn what is ordinary for it, and then follow five later
# runs, in each of which its rotor was put off balance. The people who ran the rig marked the rows
# of each fault; we use their marks only to count.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.covariance import EmpiricalCovariance
from sklearn.model_selection import KFold

import unbraid


def table(example):
    return pd.read_csv(example.path, sep=";", index_col=0, parse_dates=True)[example.data.channels]


examples = unbraid.datasets.fetch_pump_faults()
runs = [table(example) for example in examples]
ordinary = table(unbraid.datasets.fetch_pump())
ordinary = ordinary[ordinary.index < runs[0].index[0]]  # the first run overlaps its end
print(list(ordinary), examples[0].credit, sep="\n")

# %% [markdown]
# ## A model, and a threshold
#
# A score is low where a row is unlike the training data. The model keeps the scores of rows that it
# held out, so it can turn a rate of false alarms into a threshold. With `missing="impute"` it goes
# on when a sensor drops out.
#
# The usual choice is a Hotelling chart of all channels. It gets its threshold in the same way.

# %%
model = unbraid.ContrastiveICA(n_components=3, missing="impute", random_state=0).fit(ordinary)


def hotelling(training, rows):
    return -EmpiricalCovariance().fit(training).mahalanobis(rows)


folds = KFold(5).split(ordinary)
held_out = [hotelling(ordinary.iloc[seen], ordinary.iloc[unseen]) for seen, unseen in folds]
charts = {
    "unbraid": (model.score_samples, model.alarm_threshold(0.01)),
    "Hotelling": (lambda rows: hotelling(ordinary, rows), np.quantile(np.hstack(held_out), 0.01)),
}

# %% [markdown]
# ## Five real faults
#
# The table has the percentage of rows that raise an alarm, before each fault and during it.
# `contributions` says which sensor lowers a score most.

# %%
found = []
for run, example in zip(runs, examples, strict=True):
    is_fault = example.labels["anomaly"].to_numpy() > 0
    line = {}
    for name, (score, threshold) in charts.items():
        alarms = score(run) < threshold
        line[f"{name} before"] = round(100 * alarms[: is_fault.argmax()].mean())
        line[f"{name} during"] = round(100 * alarms[is_fault].mean())
    found.append(line | {"sensor": model.contributions(run)[is_fault].sum().idxmax()})
print(pd.DataFrame(found, index=range(1, 6)).to_string())

# %% [markdown]
# **The two catch the same faults.** Each sensor here is mostly its own noise around one slow
# warming, which a Gaussian describes well. What unbraid adds is the sensor's name: each time it is
# a vibration sensor, as it should be for a rotor. The fourth fault is a brief knock at each end of
# the marked stretch, and both see only the knocks.
#
# **Before the fifth fault both raise alarms, and unbraid more.** Since the second knock, the rig
# vibrates a little more than it ever did in training. A model raises alarms in
# any state that it has never seen, so train on every state that is ordinary, and fit again as a
# machine ages. The benchmarks have all 34 runs of this rig.
#
# ## Live, with sensors that fail
#
# A stream gives the same scores as a whole file, a row at a time. Here we replay the fourth run,
# and **add two faults of our own**: the voltage freezes for a while, and then the pressure is lost.

# %%
live = runs[3].copy()
third = len(live) // 3
live.iloc[third : third + 40, live.columns.get_loc("Voltage")] = live["Voltage"].iloc[third]
live.iloc[2 * third :, live.columns.get_loc("Pressure")] = np.nan

stream, threshold, named = model.stream(), model.alarm_threshold(0.01), set()
for time, row in live.iterrows():
    factors, scores, parts = stream.explain(row)
    sensor = live.columns[parts.argmax()]
    if scores[0] < threshold and sensor not in named:
        named.add(sensor)
        print(f"{time}: score {scores[0]:.0f}, from {sensor}")

# %%
figure, axes = plt.subplots(3, figsize=(10, 6), sharex=True, layout="constrained")
every = pd.concat(runs)
is_fault = pd.concat([example.labels["anomaly"] for example in examples]).to_numpy() > 0
parts = pd.concat(model.contributions(runs))
worst = parts[is_fault].sum().idxmax()
axes[0].plot(every[worst], lw=0.6)
axes[0].set(title="The sensor that unbraid names", ylabel=worst)
for ax, (name, (score, threshold)) in zip(axes[1:], charts.items(), strict=True):
    scores = np.hstack([score(run) for run in runs])
    ax.scatter(every.index, scores, c=np.where(is_fault, "C3", "0.6"), s=3)
    ax.axhline(threshold, c="k", lw=0.8)
    ax.set(title=f"{name}: marked faults in red, alarms under the line", ylabel="score")
    ax.set_yscale("symlog", linthresh=10)
plt.show()

# %% [markdown]
# The same from the command line, on a log that is still being written:
#
#     unbraid fit anomaly-free.csv -n 3 -o run/
#     unbraid watch run/ today.csv -o scores.csv
