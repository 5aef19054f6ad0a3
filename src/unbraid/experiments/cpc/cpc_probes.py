"""CPC on four modalities: pretrain on no test item, then probe the frozen features."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from unbraid.cpc import CPC
from unbraid.cpc._rivals import Extractor, compare, extractor, untrained, usual_rivals
from unbraid.experiments import markdown
from unbraid.experiments.cells import Cell, Finished, Report, Result
from unbraid.experiments.cpc import cpc_data, next_sentence
from unbraid.experiments.cpc.cpc_data import Labelled

TITLES = {
    "digits": "Spoken digits, pooled",
    "timit": "TIMIT sample: 39 phones by frame, on unseen speakers",
    "watch": "Watch: windows of four seconds, on unseen subjects",
    "fashion": "Fashion-MNIST, pooled over the crops",
    "timit-ablation": "TIMIT sample: phones from log-mel bands, with one setting changed",
    "text": "Sentence classes, pretrained on books and speeches",
    "next-sentence": "The next sentence, among ten of the same unseen book",
}
# The paper's Table 2. The groups are the speakers.
ABLATIONS: dict[str, dict[str, Any]] = {
    **{
        f"ahead={steps}": {"steps_ahead": steps, "negatives": "batch"}
        for steps in (2, 4, 8, 12, 16)
    },
    **{f"negatives={kind}": {"negatives": kind} for kind in ("group", "sequence")},
}
WORD_VECTORS = "word vectors alone"
SEEDS = {"watch": 3, "next-sentence": 3}  # where a run is short enough for more than one


@dataclass(frozen=True)
class CpcCell(Cell):
    variant: str = ""  # the front end for audio; for RL, with or without the auxiliary loss

    @property
    def usual_seeds(self) -> int:
        return SEEDS.get(self.scenario, 1)

    @property
    def tags(self) -> list[str]:
        tags = [
            f"cpc-{self.scenario}",
            self.variant,
            self.source.name and f"data={self.source.name}",
        ]
        tags += [self.recipe, f"steps={self.steps}" if self.steps else "", f"seed={self.seed}"]
        return [tag for tag in tags if tag]


def plan(name: str) -> list[Cell]:
    front_ends = ["log-mel", "waveform"]
    variants = {"digits": front_ends, "timit": front_ends, "timit-ablation": list(ABLATIONS)}
    return [CpcCell(name, 0, "infonce", variant=one) for one in variants.get(name, [""])]


def run(cell: CpcCell) -> Result:
    model = CPC(preset="paper" if cell.recipe == "paper" else "auto", random_state=cell.seed)
    model.set_params(max_steps=cell.steps or "auto", front_end=cell.variant or "auto")
    path, name = cell.source.path, cell.scenario.removesuffix("-ablation")
    if cell.variant in ABLATIONS:
        model.set_params(front_end="log-mel", **ABLATIONS[cell.variant])
    if name == "next-sentence":
        return _next_sentences(model, cpc_data.books(path), np.random.default_rng(cell.seed))
    if name == "text":
        # Among the sentences of other books, the author's style alone would pick the right one.
        books = cpc_data.books(path)
        model.set_params(modality="text", negatives="group").fit(books, groups=books)
        tasks = [cpc_data.sentences(path, task) for task in cpc_data.SENTENCES]
    elif name == "watch":
        seen, data = cpc_data.watch(path)
        model.set_params(modality="series").fit(seen)
        tasks = [data]
    elif name == "fashion":
        tasks = [data := cpc_data.fashion(path)]
        assert data.test is not None
        model.set_params(modality="image").fit(data.items[~data.test])
    else:
        tasks = [data := getattr(cpc_data, name)(path)]
        speakers = None if data.groups is None else np.array(data.groups)[~data.test]
        model.fit(np.array(data.items)[~data.test].tolist(), groups=speakers)
    rivals = {} if cell.variant in ABLATIONS else _rivals(model)
    probes = {task: one for data in tasks for task, one in probed(model, data, rivals).items()}
    return {
        "probes": probes,
        "steps": model.n_steps_,
        "nats": model.steps_ahead_["nats"].round(2).tolist(),
    }


def _next_sentences(model: CPC, books: list[Path], rng: np.random.Generator) -> Result:
    seen, unseen = next_sentence.split(books)
    model.set_params(modality="text", negatives="group").fit(seen, groups=seen)
    found = (next_sentence.accuracies(model, one, rng) for one in model._read(unseen).data)
    probes = {book.stem: one for book, one in zip(unseen, found, strict=True)}
    return {"probes": probes, "steps": model.n_steps_}


def _rivals(model: CPC) -> dict[str, Extractor]:
    rivals = usual_rivals(model)
    if model._modality.facts.get("has_word_vectors"):
        start = untrained(model)
        start.encoder.words = model._network.encoder.words
        return {WORD_VECTORS: extractor(model, start)} | rivals
    return rivals


def probed(model: CPC, data: Labelled, rivals: dict[str, Extractor]) -> dict[str, dict[str, float]]:
    items, labels = model._read(data.items), list(data.labels.values())
    if "phone" in data.labels:
        counts = model._modality.lengths(items, model._network.encoder)
        labels = [[_by_frame(*one, model) for one in zip(labels[0], counts, strict=True)]]
    found = compare(model, items, labels, data.test, data.groups, rivals=rivals)
    return {
        task: (100 * one).round(2).to_dict() for task, one in zip(data.labels, found, strict=True)
    }


def _by_frame(spans: Sequence[tuple[int, int, str]], count: int, model: Any) -> np.ndarray:
    """The phone at each frame's centre. TIMIT counts samples at 16 kHz."""
    centres = (np.arange(count) + 0.5) * model.hop_ * 16_000 / model.sample_rate_
    phones = np.full(count, None, dtype=object)
    for start, end, phone in spans:
        phones[(start <= centres) & (centres < end)] = phone
    return phones


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    rows, header = [], ["CPC", "untrained", "baseline"]
    for cell in plan(cells[0].scenario):
        variant, runs = getattr(cell, "variant", ""), finished.of(cell)
        found = [result["probes"] for result in runs if "probes" in result]
        if not found:
            rows.append([variant, "diverged" if runs else markdown.MISSING])
            continue
        header = list(next(iter(found[0].values())))
        means = {
            task: [fmean(one[task][name] for one in found) for name in header] for task in found[0]
        }
        if cell.scenario in ("text", "next-sentence"):
            means["**Mean**"] = np.mean(list(means.values()), axis=0).tolist()
        for task, scores in means.items():
            rows.append([", ".join(filter(None, (task, variant))), *(f"{s:.1f}" for s in scores)])
    rows = [row + [""] * (1 + len(header) - len(row)) for row in rows]
    scenario = cells[0].scenario
    title = f"{TITLES[scenario]}. Accuracy" + " of a linear probe" * (scenario != "next-sentence")
    return Report(markdown.table(title, ["Task", *header], rows))
