"""Rewrite the tables and pictures of the experiments, from the files in results/runs.

    python docs/tables.py

It trains nothing. `unbraid reproduce NAME -o docs/results/runs --force` makes new results.
"""

import json
import re
from pathlib import Path

from unbraid.experiments import EXPERIMENTS, sweep
from unbraid.experiments.cells import Finished, Report, Source

RESULTS = Path(__file__).parent / "results"
# A section's mark repeats the arguments of the command that made its results.
SECTION = re.compile(r"(<!-- ([\w-]+)(?: --recipe (\w+))? -->\n).*?(<!-- end -->)", re.DOTALL)


def report(name: str, recipe: str) -> Report:
    results = json.loads((RESULTS / "runs" / f"{name}.json").read_bytes())["cells"]
    data = re.search(r"data=([\w-]+)", next(iter(results), ""))
    source = Source(data[1]) if data else None
    cells = sweep.planned(EXPERIMENTS[name], recipe, None, None, source)
    finished = Finished({cell: results[cell.name] for cell in cells if cell.name in results})
    return sweep.report(EXPERIMENTS[name], cells, finished)


def build(page: str) -> tuple[str, dict[str, bytes]]:
    """The page with fresh tables, and its pictures by name."""
    pictures = {}

    def fill(section: re.Match[str]) -> str:
        start, name, recipe, end = section.groups()
        text, picture = report(name, recipe or "fast")
        if picture:
            pictures[f"{name}.png"] = picture
            text = f"![{name}](figures/{name}.png)\n\n{text}"
        return f"{start}\n{text}\n{end}"

    return SECTION.sub(fill, page), pictures


if __name__ == "__main__":
    for path in (RESULTS / "reproduction.md", RESULTS / "cpc.md"):
        page, pictures = build(path.read_text(encoding="utf-8"))
        path.write_text(page, encoding="utf-8")
        for name, picture in pictures.items():
            (RESULTS / "figures" / name).write_bytes(picture)
