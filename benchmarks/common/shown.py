"""How the benchmarks show their results: rows of a Markdown table, and plots."""

import json
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from unbraid.plots._style import ACCENT, GREY, INK, plain

COLOURS = (INK, ACCENT, "#3c8d5a", "#8456a8", GREY, "#b59a1c")


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def kept_results(path: Path | None) -> list[dict]:
    """What earlier runs have added to this file, a line of JSON each."""
    return list(map(json.loads, path.read_text().splitlines())) if path and path.exists() else []


def keep(result: dict, path: Path | None) -> dict:
    print(json.dumps(result), flush=True)
    if path:
        with path.open("a") as file:
            print(json.dumps(result), file=file)
    return result


def rounded(value: float) -> str:
    """To three figures, or whole."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def panels(n_rows: int, n_columns: int) -> Figure:
    figure = Figure((4 * n_columns, 3.1 * n_rows), dpi=100, layout="constrained")
    for ax in figure.subplots(n_rows, n_columns, squeeze=False).flat:
        plain(ax)
    return figure


def save(figure: Figure, path: Path, names: Iterable[str]) -> None:
    """With one legend, of the lines that have these names."""
    lines = {line.get_label(): line for ax in figure.axes for line in ax.lines}
    shown = [lines[name] for name in names if name in lines]
    figure.legend(handles=shown, loc="outside upper center", ncols=len(shown), frameon=False)
    figure.savefig(path, metadata={"Software": None})
