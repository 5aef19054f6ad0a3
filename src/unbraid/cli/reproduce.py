"""``unbraid reproduce``."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from joblib import cpu_count

from unbraid._checks import check_choice
from unbraid._errors import InputError
from unbraid.cli.common.outputs import check_folder
from unbraid.cli.common.terminal import show, tell
from unbraid.experiments import ALIASES, EXPERIMENTS, sweep
from unbraid.experiments.cells import RECIPES, Cell, Finished
from unbraid.io.atomic import replacing, write_text

MOST_JOBS = 8  # unless asked for: each may take a gigabyte


def run(
    name: str,
    folder: Path,
    recipe: str,
    only: Sequence[str],
    seeds: int | None,
    steps: int | None,
    jobs: int | None,
    list_only: bool,
    force: bool,
    data: Path | None,
    download: bool,
) -> None:
    name = check_choice("NAME", name.lower(), [*EXPERIMENTS, *ALIASES])
    name = ALIASES.get(name, name)
    recipe = check_choice("--recipe", recipe, RECIPES)
    experiment = EXPERIMENTS[name]
    if (data or download) and experiment.source is None:
        raise InputError(f"{name} draws its own data. Leave --data and --download out.")
    if data and download:
        raise InputError("--data names data that is here already. Leave it or --download out.")
    cells = sweep.planned(experiment, recipe, steps, seeds)
    wanted = sweep.chosen(cells, only)
    if list_only:
        print("\n".join(cell.name for cell in wanted))
        return

    results, text, picture = (folder / f"{name}.{suffix}" for suffix in ("json", "md", "png"))
    check_folder(folder, (results.name, text.name, picture.name), (), force=True, shared=True)
    store = sweep.Store(folder)
    if results.exists():
        store.adopt(results)
    elif not force and (other := next((p for p in (text, picture) if p.exists()), None)):
        raise InputError(f"{other} already exists. Choose another folder, or add --force.")
    if experiment.source is not None:
        source = experiment.source(data, download, partial(tell, "note"))
        cells = sweep.planned(experiment, recipe, steps, seeds, source)
        wanted = sweep.chosen(cells, only)
    kept = {cell: store.get(cell) for cell in cells if not (force and cell in wanted)}
    _run_cells([cell for cell in wanted if not kept.get(cell)], len(wanted), store, jobs)

    finished = Finished({cell: result for cell in cells if (result := store.get(cell))})
    report = sweep.report(experiment, cells, finished)
    write_text(results, sweep.results_text(name, finished))
    write_text(text, report.text)
    if report.picture:
        with replacing(picture) as file:
            file.write(report.picture)
    show(report.text)
    written = [results.name, text.name, *([picture.name] if report.picture else [])]
    print(f"Wrote {', '.join(written)} in {folder}")


def _run_cells(cells: Sequence[Cell], n_wanted: int, store: sweep.Store, jobs: int | None) -> None:
    if len(cells) < n_wanted:
        tell("note", f"{n_wanted - len(cells)} of {n_wanted} cells are kept from earlier runs.")
    if not cells:
        return
    if cells[0].recipe == "paper" and cells[0].steps is None:
        tell("note", "The paper's recipe takes a day or more a cell on a CPU; --steps cuts it.")
    jobs = min(jobs or min(cpu_count(), MOST_JOBS), len(cells))
    tell("running", f"{len(cells)} cells, {jobs} at a time. If stopped, the same command resumes.")
    for number, (cell, result) in enumerate(sweep.run_all(cells, store, jobs), start=1):
        outcome = result.get("diverged", "done")
        if "mcc" in result:
            outcome = f"MCC {result['mcc']:.2f}, R2 {result['r2']:.2f}"
        tell(f"{number}/{len(cells)}", f"{cell.name}: {outcome}, {result['seconds']:.0f} s")
