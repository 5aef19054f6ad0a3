# %% [markdown]
# # The four losses in your own training loop
#
# `unbraid.losses` works with any PyTorch encoder and optimiser. Here a small network and Adam undo
# a nonlinear mixing of four planted factors, once with each loss of Matthes et al. 2023.

# %%
import matplotlib.pyplot as plt
import torch
from sklearn.decomposition import FastICA
from torch import nn

from unbraid import datasets, losses, metrics

N_FACTORS, N_PAIRS, BATCH, STEPS = 4, 100_000, 512, 1500

process = datasets.scenario("simple-box", N_FACTORS, beta=1)  # Laplace steps in a box
mixing = datasets.Mixing(N_FACTORS, random_state=0)
s, s_tilde = process.pairs(N_PAIRS, random_state=0)
true = process.sample(5000, random_state=1)  # for scoring only

centre, spread = mixing(s).mean(axis=0), mixing(s).std(axis=0)
x, x_tilde, x_test = (
    torch.tensor((mixing(one) - centre) / spread, dtype=torch.float32) for one in (s, s_tilde, true)
)

# %% [markdown]
# ## The loop
#
# `DeltaLoss` has parameters of its own, the offsets, so the optimiser must get them too. `beta` is
# the exponent of the distance: 1 suits Laplace steps. With 2, the factors would be found only up
# to a rotation.
#
# The score is the MCC: the mean absolute correlation of each true factor with its best match.


# %%
def train(loss, steady):
    torch.manual_seed(0)
    encoder = nn.Sequential(
        nn.Linear(N_FACTORS, 96),
        nn.LeakyReLU(),
        nn.Linear(96, 96),
        nn.LeakyReLU(),
        nn.Linear(96, N_FACTORS),
    )
    criterion = losses.DeltaLoss(N_FACTORS, loss, beta=1.0, steady=steady)
    optimiser = torch.optim.Adam([*encoder.parameters(), *criterion.parameters()], lr=3e-3)
    curve = {}
    for step in range(1, STEPS + 1):
        rows = torch.randint(N_PAIRS, (BATCH,))
        optimiser.zero_grad()
        criterion(encoder(x[rows]), encoder(x_tilde[rows])).backward()
        optimiser.step()
        if step % (STEPS // 30) == 0:
            curve[step] = metrics.mcc(true, encoder(x_test).detach())
    return curve


runs = {loss: train(loss, steady=False) for loss in ("infonce", "nce", "nwj", "scl")}
runs["scl, steady"] = train("scl", steady=True)

# %% [markdown]
# ## Beside FastICA

# %%
linear = metrics.mcc(true, FastICA(N_FACTORS, random_state=0).fit(x).transform(x_test))
figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for name, curve in runs.items():
    print(f"{name}: MCC {curve[STEPS]:.3f}")
    ax.plot(list(curve), list(curve.values()), label=name)
print(f"FastICA: MCC {linear:.3f}")
ax.axhline(linear, c="k", ls=":", label="FastICA")
ax.set(xlabel="step", ylabel="MCC")
ax.legend()
plt.show()

# %% [markdown]
# Three of the equations work as they are written. δ-SCL does not: a pair pulls in proportion to
# its density ratio, so it gives up on the hard ones. `steady=True` adds what it needs, and helps
# the others with more factors. No linear method can undo this mixing.
#
# `unbraid.ContrastiveICA` does all of this for you, and finds beta too.
