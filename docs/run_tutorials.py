"""Run the tutorials, and keep each as a notebook with its output and figures.

    python docs/run_tutorials.py [NAME ...]

The site is built from those notebooks, so that it needs neither their data nor their time.
"""

import base64
import sys
import tempfile
from pathlib import Path

import jupytext
import nbformat
from nbclient import execute

DOCS = Path(__file__).parent
SCRIPTS = DOCS.parent / "tutorials"


def run(script: Path) -> None:
    notebook = jupytext.read(script)
    with tempfile.TemporaryDirectory() as folder:
        execute(notebook, cwd=folder, record_timing=False, timeout=None)
    notebook.metadata = {"language_info": {"name": "python", "pygments_lexer": "python"}}
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = str(number), {}
        if cell.cell_type == "code":  # what went to standard error holds this machine's paths
            cell.outputs = [one for one in cell.outputs if one.get("name") != "stderr"]
    target = DOCS / "tutorials" / f"{script.stem}.ipynb"
    nbformat.write(notebook, target)
    outputs = (one for cell in notebook.cells for one in cell.get("outputs", ()))
    pictures = [one.data["image/png"] for one in outputs if "image/png" in one.get("data", ())]
    target.with_suffix(".png").write_bytes(base64.b64decode(pictures[-1]))  # for the gallery


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(script.stem for script in SCRIPTS.glob("*.py")):
        run(SCRIPTS / f"{name}.py")
