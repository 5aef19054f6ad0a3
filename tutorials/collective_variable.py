# %% [markdown]
# # A collective variable from a biased simulation
#
# Alanine dipeptide changes shape slowly through two dihedral angles, phi and psi. Suppose that we
# did not know them. From the 45 distances between its heavy atoms we learn slow variables, and
# export them for PLUMED to bias in the next simulation.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from scipy.linalg import eigh
from sklearn.neighbors import KNeighborsRegressor

import unbraid

example = unbraid.datasets.fetch_alanine()
distances, labels = example.data.arrays[0], example.labels
print(example.data.lengths, example.data.channels[:3], example.credit, sep="\n")

# %% [markdown]
# ## Fit
#
# A simulation will give the model one frame at a time, so it must not smooth.
#
# The run was biased. `fit(X, sample_weight=np.exp(bias / kT))` would restore how often each state
# occurs, but those weights leave few frames that count, and hardly any on the barriers, which a
# collective variable must describe. On this short run they make the fit worse, so we do without.

# %%
cut, kT = len(distances) * 4 // 5, 0.0083145 * 300
bias = labels["opes.bias"].to_numpy()[:cut]
weights = np.exp((bias - bias.max()) / kT)
print(f"Weighted, {cut} frames would count as {weights.sum() ** 2 / np.square(weights).sum():.0f}.")

model = unbraid.ContrastiveICA(n_components=2, smoothing=1, random_state=0).fit(distances[:cut])
factors = model.transform(distances)
print(unbraid.diagnose(model, distances[:cut]))

# %% [markdown]
# ## Beside TICA
#
# The usual choice is time-lagged independent component analysis: the slowest linear combinations.
# To compare the two, we predict the angles from each on the last fifth of the frames.

# %%
centred = distances - distances[:cut].mean(axis=0)
now, later = centred[: cut - 1], centred[1:cut]
directions = eigh(now.T @ later + later.T @ now, now.T @ now + later.T @ later)[1]
tica = centred @ directions[:, ::-1][:, :2]

variables = {"unbraid": factors, "TICA": tica / tica[:cut].std(axis=0)}
figure, axes = plt.subplots(2, 2, figsize=(6.5, 6), sharex=True, sharey=True, layout="constrained")
for row, (name, values) in zip(axes, variables.items(), strict=True):
    for angle in ("phi", "psi"):
        target = np.column_stack([np.cos(labels[angle]), np.sin(labels[angle])])
        probe = KNeighborsRegressor(25).fit(values[:cut], target[:cut])
        print(f"{name}: R² of {angle} is {probe.score(values[cut:], target[cut:]):.2f}")
    for number, (ax, column) in enumerate(zip(row, values.T, strict=True), start=1):
        ax.scatter(labels["phi"], labels["psi"], c=column, s=3, cmap="coolwarm")
        ax.set(title=f"{name} {number}", xlabel="phi", ylabel="psi", aspect=1)
        ax.label_outer()
plt.show()

# %% [markdown]
# With two variables, the network holds more of both angles. **Given three or four, TICA does as
# well**: these distances are nearly linear in the sines and cosines of the angles. But each further
# variable makes the next simulation's bias much more costly.
#
# ## Export
#
# The file is TorchScript with the preprocessing inside, and needs no unbraid to run. A bias needs
# its gradients, too.

# %%
model.export("cv.ptc")
frame = torch.tensor(distances[:1], dtype=torch.float32, requires_grad=True)
value = torch.jit.load("cv.ptc")(frame)
value[0, 0].backward()
print("As transform gives it:", np.allclose(value.detach(), factors[:1], atol=1e-3))
print("Most sensitive to", example.data.channels[frame.grad.abs().argmax()])

# %% [markdown]
# In PLUMED, the arguments must come in the order of the channels, and factor k is `node-(k-1)`.
# These lines follow PLUMED's manual. They need its `pytorch` module, and we have not run them.

# %%
names = example.data.channels
lines = [f"{name}: DISTANCE ATOMS={','.join(name.split('_')[1:])}" for name in names]
lines.append(f"cv: PYTORCH_MODEL FILE=cv.ptc ARG={','.join(names)}")
lines.append("opes: OPES_METAD ARG=cv.node-0 PACE=500 BARRIER=30")
Path("plumed.dat").write_text("\n".join(lines) + "\n")
print(*lines[:2], "...", lines[-2][:70] + "...", lines[-1], sep="\n")
