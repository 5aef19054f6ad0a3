"""Choosing cells, running them in parallel, and keeping each as soon as it is finished."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.experiments import markdown
from unbraid.experiments.cells import Cell, Experiment, Finished, Report, Result, Source
from unbraid.experiments.running import run_cell
from unbraid.io.atomic import write_text


def planned(
    experiment: Experiment,
    recipe: str,
    steps: int | None,
    seeds: int | None,
    source: Source | None = None,
) -> list[Cell]:
    source = source or Source()
    cells = [cell for cell in experiment.plan() if source.lacks not in cell.tags]
    if recipe not in experiment.recipes:
        raise InputError(
            f"This experiment is of the {' or '.join(experiment.recipes)} recipe. "
            "Leave --recipe out."
        )
    cells = [
        cell if cell.has_own_recipe else replace(cell, recipe=recipe)
        for cell in cells
        if recipe != "paper" or cell.recipe == "paper" or not cell.has_own_recipe
    ]
    return [
        replace(cell, steps=steps or cell.steps, seed=seed, source=source)
        for cell in cells
        for seed in range(seeds or cell.usual_seeds)
    ]


def chosen(cells: Sequence[Cell], only: Sequence[str]) -> list[Cell]:
    """The cells that have all the comma-separated tags of any one entry of ``only``."""
    wanted = [{tag.strip() for tag in entry.split(",")} for entry in only]
    for entry, tags in zip(only, wanted, strict=True):
        if not any(tags <= set(cell.tags) for cell in cells):
            known = sorted({tag for cell in cells for tag in cell.tags})
            raise InputError(
                f"No cell has all the tags of --only {entry!r}. The tags are {quoted(known, 50)}; "
                "--list shows the cells."
            )
    return [cell for cell in cells if not only or any(tags <= set(cell.tags) for tags in wanted)]


class Store:
    """A folder with a file for each finished cell."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "cells"

    def get(self, cell: Cell) -> Result | None:
        path = self._path(cell.name)
        return _checked(path, _read(path)) if path.exists() else None

    def put(self, name: str, result: Result) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_text(self._path(name), json.dumps(result) + "\n")

    def adopt(self, path: Path) -> None:
        """Count an earlier results file's cells as finished, so that rewriting it loses none."""
        content = _read(path)
        cells = content.get("cells") if isinstance(content, dict) else None
        if not isinstance(cells, dict) or any(Path(name).name != name for name in cells):
            raise _unusable(path, "it has no list of cells")
        for name, result in cells.items():
            if not self._path(name).exists():
                self.put(name, _checked(path, result))

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"


def run_all(cells: Sequence[Cell], store: Store, jobs: int) -> Iterator[tuple[Cell, Result]]:
    """In the order of finishing. The active joblib back end decides where they run."""
    longest_first = sorted(cells, key=lambda cell: -cell.n_factors)
    parallel = Parallel(jobs, return_as="generator_unordered", batch_size=1)
    for cell, result in parallel(delayed(_labelled)(cell) for cell in longest_first):
        store.put(cell.name, result)
        yield cell, result


def report(experiment: Experiment, cells: Sequence[Cell], finished: Finished) -> Report:
    text, picture = experiment.report(cells, finished)
    return Report(f"{text}\n{markdown.conditions(finished)}", picture)


def results_text(name: str, finished: Finished) -> str:
    """JSON with a line for each cell."""
    lines = (f"{json.dumps(c.name)}: {json.dumps(r)}" for c, r in finished.results.items())
    return f'{{"experiment": {json.dumps(name)}, "cells": {{\n' + ",\n".join(lines) + "\n}}\n"


def _labelled(cell: Cell) -> tuple[Cell, Result]:
    return cell, run_cell(cell)


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise _unusable(path, str(error)) from None


def _checked(path: Path, result: Any) -> Result:
    if not isinstance(result, dict) or "peak_mb" not in result:
        raise _unusable(path, "it does not hold a cell's result")
    has_other_scores = result.keys() & {"diverged", "probes", "curve"}
    needed = ["seconds", "threads", *([] if has_other_scores else ["mcc", "r2"])]
    if wrong := [key for key in needed if not isinstance(result.get(key), int | float)]:
        raise _unusable(path, f"it has no number for {quoted(wrong)}")
    return result


def _unusable(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged or is not from unbraid reproduce ({cause}). Move it away to have it "
        "made again, or choose another folder."
    )
