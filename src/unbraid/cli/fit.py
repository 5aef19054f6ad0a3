"""``unbraid fit``."""

import json
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unbraid._checks import check_choice
from unbraid._errors import UnbraidWarning
from unbraid._limits import check_window
from unbraid.cli import world
from unbraid.cli.inputs import Recordings, blaming, read_inputs
from unbraid.cli.outputs import MODEL, REPORT, SUMMARY, check_run_folder, factors_name, tidy
from unbraid.cli.summary import summarise
from unbraid.cli.terminal import progress_display, recorded_warnings, show
from unbraid.io.atomic import encoded, write_all
from unbraid.io.factors import FORMATS, write_factors
from unbraid.io.request import Request

if TYPE_CHECKING:
    from unbraid.ica import ContrastiveICA
    from unbraid.training import Checkpoint, Progress


@dataclass(frozen=True)
class Job:
    files: Sequence[Path]
    request: Request
    settings: dict[str, Any]  # the estimator's
    runs: int
    folder: Path
    format: str
    force: bool
    resume: bool


def run(job: Job) -> None:
    written = MODEL, factors_name(check_choice("--format", job.format, FORMATS)), REPORT, SUMMARY
    check_window(job.settings["window"])
    if world.rank() == 0:
        check_run_folder(job.folder, written, job.files, job.force, job.resume)
    tables = read_inputs(job.files, job.request)
    # Only now, so that a wrong path or a bad file is reported without the wait for torch.
    from unbraid.cli import resuming
    from unbraid.diagnosis._diagnose import gather, judge
    from unbraid.ica import ContrastiveICA, _saving
    from unbraid.ica._settings import check_settings
    from unbraid.io.model_file import model_bytes
    from unbraid.report.page import Content, render

    model, data = ContrastiveICA(**job.settings), Recordings(tables, tables[0].channels)
    checked = check_settings(model.get_params())  # here, or the files would get the blame
    identity = resuming.identify(data, tables[0].labels, job.settings | {"runs": job.runs})
    shortest = checked.lag[0] + checked.window

    with ExitStack() as around_writing:
        with world.joined(job.settings["device"]):
            checkpoint = resuming.start(job.folder, written, identity, job.force, job.resume)
            if checkpoint is None:
                return
            around_writing.enter_context(resuming.kept(checkpoint))
            with blaming(tables), recorded_warnings() as warned:
                X, lengths = _paired(data, shortest)
                others = _train(model, X, lengths, job.runs, checkpoint)
        if not checkpoint.is_writer:
            return
        with blaming(tables), recorded_warnings() as later:
            evidence = gather(model, X, None, lengths)
            diagnosis, factors = judge(model, evidence, others), evidence.factors
            if len(factors) < len(data.values):
                factors = model.transform(data.table()[0], lengths=data.lengths)
        colours = [table.colours for table in tables if table.colours is not None]
        content = Content(
            model,
            diagnosis,
            factors,
            data.lengths,
            [str(table.path) for table in tables],
            tables[0].labels,
            [note for table in tables for note in table.notes] + warned + later,
            job.request.color_by,
            data.arranged(colours) if colours else None,
            data.previews if model.frame_shape_ else None,
        )
        summary = summarise(content, tables, job.request, job.settings) | {"identity": identity}
        factors, names = data.in_file_order(factors), list(diagnosis.factors.index)
        contents: dict[str, Any] = {
            written[1]: lambda file: write_factors(file, job.format, factors, names, tables),
            MODEL: model_bytes(_saving.to_saved(model)),
            REPORT: encoded(render(content)),
            SUMMARY: encoded(json.dumps(summary, indent=2) + "\n"),
        }
        write_all(job.folder, contents)
        tidy(job.folder, written)
    kind = "linear " * model.linear_ + ("factor" if len(names) == 1 else "factors")
    show(f"{len(names)} {kind} of {len(factors)} rows.\n{content.diagnosis}")
    show(f"Wrote {', '.join(written)} in {job.folder}")


def _paired(data: Recordings, shortest: int) -> tuple[Any, list[int]]:
    X, lengths = data.table(shortest)
    if short := len(data.lengths) - len(lengths):
        message = (
            f"{short} of {len(data.lengths)} recordings have under {shortest} rows, too few "
            "for a pair. They get factors, but are not trained on."
        )
        warnings.warn(message, UnbraidWarning, stacklevel=1)
    return X, lengths


def _train(
    model: "ContrastiveICA", X: Any, lengths: list[int], runs: int, checkpoint: "Checkpoint"
) -> list["ContrastiveICA"]:
    """Fits the model, and returns those of the further runs."""
    from unbraid.diagnosis._stability import further_runs

    with progress_display() as display:

        def fit(one: "ContrastiveICA", number: int) -> None:
            def labelled(progress: "Progress") -> None:
                display(progress._replace(stage=f"run {number}/{runs}"))

            one._checkpoint = checkpoint
            one.fit(X, lengths=lengths, progress=display if number == 1 else labelled)

        fit(model, 1)
        return further_runs(model, runs, fit)
