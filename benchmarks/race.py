"""MCC and R² against wall time on the Laplace walk, beside CEBRA, FastICA, SFA and the paper.

    python benchmarks/race.py [--plot FILE] [--seed 0] [--methods unbraid,cebra]

Each point of unbraid is a whole fit with fewer steps, and the last is the default. CEBRA is first
searched over distance, temperature, width and learning rate, by the true factors' R²; the search is
not counted in its time. The paper's recipe is told beta and sigma, and has a tiny
share of its 300,000 steps.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import recovery
import scipy.linalg
import torch
from common import shown
from sklearn.decomposition import FastICA

import unbraid
from unbraid.experiments.cells import Cell
from unbraid.experiments.setups import paper_setup
from unbraid.metrics import mcc, r2

Embed = Callable[[np.ndarray], np.ndarray]
Score = Callable[[Embed], tuple[float, float]]
Point = tuple[str, float, tuple[float, float]]  # what was run, its seconds, and MCC and R²
N = recovery.N_FACTORS
SEARCH_STEPS, CEBRA_STEPS = 1000, 10_000
PAPER_SECONDS = 60


def run_unbraid(x: np.ndarray, score: Score, seed: int) -> Iterator[Point]:
    unbraid.ContrastiveICA(N, max_steps=5).fit(x[:2000])  # loads the kernels
    for steps in (100, 250, 500, 1000, 1500, "auto"):
        start = time.perf_counter()
        model = unbraid.ContrastiveICA(N, max_steps=steps, random_state=seed).fit(x)
        yield f"max_steps={steps}", time.perf_counter() - start, score(model.transform)


def run_cebra(x: np.ndarray, score: Score, seed: int) -> Iterator[Point]:
    import cebra

    mean, deviation = x.mean(0), x.std(0)

    def standard(rows: np.ndarray) -> np.ndarray:
        return ((rows - mean) / deviation).astype(np.float32)

    def curve(
        distance: str, temperature: float, width: int, rate: float, steps: int
    ) -> list[Point]:
        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002 (CEBRA draws from the global generators)
        model = cebra.CEBRA(
            model_architecture="offset1-model" + "-mse" * (distance == "euclidean"),
            distance=distance,
            temperature=temperature,
            num_hidden_units=width,
            output_dimension=N + (distance == "cosine"),  # a sphere costs one
            learning_rate=rate,
            time_offsets=1,
            batch_size=512,
            max_iterations=steps,
            device="cpu",
        )
        points, start = list[Point](), time.perf_counter()

        @torch.no_grad()
        def look(step: int, solver: cebra.solver.Solver) -> None:
            nonlocal start
            if step + 1 in (125, 250, 500, 1000, 2000, 4000, 7000, steps):
                now, network = time.perf_counter(), solver.model
                found = score(lambda rows: network(torch.from_numpy(standard(rows))).numpy())
                name = f"{distance}, temperature {temperature}, width {width}, rate {rate}"
                name += f", {step + 1} steps"
                points.append((name, now - start, found))
                start += time.perf_counter() - now

        model.fit(standard(x), callback=look, callback_frequency=1)
        return points

    searched = {}
    for choice in product(("cosine", "euclidean"), (0.1, 1.0), (32, 128), (3e-4, 3e-3)):
        name, seconds, searched[choice] = curve(*choice, SEARCH_STEPS)[-1]
        yield f"search: {name}", seconds, searched[choice]
    yield from curve(*max(searched, key=lambda choice: searched[choice][1]), CEBRA_STEPS)


def run_paper(x: np.ndarray, score: Score, seed: int) -> Iterator[Point]:
    cell = Cell("simple-box", 1, "infonce", recipe="paper")  # whose sigma is the walk's
    setup = paper_setup(cell, torch.Generator().manual_seed(seed))
    for part in (setup.encoder, setup.criterion):
        part.cpu()  # as all the others run there
    rows, rng = torch.from_numpy(x).float(), np.random.default_rng(seed)
    seconds, step = 0.0, 0
    for mark in PAPER_SECONDS * np.array([1 / 16, 1 / 4, 1 / 2, 1]):
        setup.encoder.train()
        while seconds < mark:
            start, first = time.perf_counter(), rng.choice(len(x) - 1, setup.batch_size, False)
            halves = setup.encoder(rows[np.concatenate([first, first + 1])]).chunk(2)
            setup.criterion(*halves).backward()
            setup.optimiser.step(setup.stage.learning_rate, 0)
            seconds, step = seconds + time.perf_counter() - start, step + 1
        encoder = setup.encoder.eval()
        with torch.no_grad():
            found = score(lambda later, net=encoder: net(torch.from_numpy(later).float()).numpy())
        yield f"{step} steps", seconds, found


def fit_fastica(x: np.ndarray, seed: int) -> Embed:
    return FastICA(N, random_state=seed).fit(x).transform


def fit_sfa(x: np.ndarray, seed: int) -> Embed:
    slowest = scipy.linalg.eigh(np.cov(np.diff(x, axis=0).T), np.cov(x.T))[1][:, :N]
    return lambda rows: rows @ slowest


def linear(fit: Callable[[np.ndarray, int], Embed]) -> Callable[..., list[Point]]:
    def run(x: np.ndarray, score: Score, seed: int) -> list[Point]:
        start = time.perf_counter()
        embed = fit(x, seed)
        return [("", time.perf_counter() - start, score(embed))]

    return run


METHODS = {
    "unbraid": run_unbraid,
    "CEBRA": run_cebra,
    "FastICA": linear(fit_fastica),
    "SFA": linear(fit_sfa),
    "paper": run_paper,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    true, x = recovery.planted("laplace", options.seed)
    cut, figure = recovery.N_ROWS, shown.panels(1, 2)

    def score(embed: Embed) -> tuple[float, float]:
        found = embed(x[cut:])
        return 100 * mcc(true[cut:], found), 100 * r2(true[cut:], found)

    shown.header("Method", "Run", "Seconds", "MCC", "R²")
    for (method, run), colour in zip(METHODS.items(), shown.COLOURS, strict=False):
        if method.lower() not in options.methods.lower().split(","):
            continue
        points = []
        for name, seconds, scores in run(x[:cut], score, options.seed):
            shown.row(method, name, shown.rounded(seconds), *(f"{s:.2f}" for s in scores))
            points += [] if name.startswith("search") else [(seconds, *scores)]
        times, *curves = np.array(points).T
        for ax, curve, label in zip(figure.axes, curves, ("MCC", "R²"), strict=True):
            ax.semilogx(times, curve, "o-", color=colour, label=method, markersize=4)
            ax.set(xlabel="seconds", ylabel=label)
    if options.plot:
        shown.save(figure, options.plot, METHODS)


if __name__ == "__main__":
    main()
