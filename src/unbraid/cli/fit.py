"""``unbraid fit``."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from unbraid._checks import check_choice
from unbraid._errors import InputError
from unbraid._limits import check_window
from unbraid.cli.common import world
from unbraid.cli.common.inputs import blaming, read_inputs
from unbraid.cli.common.outputs import (
    FIGURE_FORMATS,
    MODEL,
    REPORT,
    SUMMARY,
    check_run_folder,
    factors_name,
    output_columns,
    tidy,
)
from unbraid.cli.common.terminal import progress_display, recorded_warnings, show, tell
from unbraid.cli.summary import summarise
from unbraid.data.aligning import offsets_of, rows_around
from unbraid.data.recordings import Recordings, need_times
from unbraid.io.atomic import encoded, write_all
from unbraid.io.events import read_events
from unbraid.io.factors import FORMATS, write_factors
from unbraid.io.files import FileRecordings
from unbraid.io.read_options import ReadOptions
from unbraid.io.reading import read_colours

if TYPE_CHECKING:
    from unbraid.ica import ContrastiveICA
    from unbraid.training import Checkpoint


@dataclass(frozen=True)
class FitOptions:
    files: Sequence[Path]
    request: ReadOptions
    settings: dict[str, Any]  # the estimator's
    runs: int
    folder: Path
    format: str
    force: bool
    resume: bool
    figures: str | None = None  # the format in which to save them
    events: Path | None = None
    around: tuple[str, ...] | None = None  # the span of time from an event


def run(options: FitOptions) -> None:
    written = (
        MODEL,
        factors_name(check_choice("--format", options.format, FORMATS)),
        REPORT,
        SUMMARY,
    )
    if options.figures is not None:
        check_choice("--figures", options.figures, FIGURE_FORMATS)
    check_window(options.settings["window"])
    if world.rank() == 0:
        check_run_folder(
            options.folder,
            written,
            [*options.files, *options.request.other_files(), *filter(None, [options.events])],
            options.force,
            options.resume,
        )
    data = read_inputs(options.files, options.request)
    tables, colours = data.tables, read_colours(data, options.request)
    events = _events(options.events, data, options) if options.events else None
    # Only now, so that a wrong path or a bad file is reported without the wait for torch.
    from unbraid.cli.common import resuming
    from unbraid.diagnosis._diagnose import gather, judge
    from unbraid.ica import ContrastiveICA, data_checks, saving
    from unbraid.ica.settings import check_settings
    from unbraid.io.models.file import model_bytes
    from unbraid.report.choice import choice_in_words
    from unbraid.report.moments import worst_moments
    from unbraid.report.page import render
    from unbraid.report.pictures import EventMeans
    from unbraid.report.publishing import figure_files
    from unbraid.report.report_data import ReportData

    if options.settings["missing"] == "error" and data._missing == "impute":
        marked = "impute" if data.arrays[0].ndim == 2 else "gap"
        options = replace(options, settings=options.settings | {"missing": marked})
    model = ContrastiveICA(**options.settings)
    check_settings(model.get_params(), data.period)  # here, or the files get the blame
    if data.period_assumption:
        data.notes.append(data.period_assumption)
        tell("note", data.period_assumption)
    more = {"runs": options.runs, "period": options.request.period}
    with blaming(tables):
        weighted = data_checks.weighted(data, data.weights())
    identity = resuming.identify(weighted, tables[0].labels, options.settings | more)

    with ExitStack() as around_writing:
        with world.joined(options.settings["device"]):
            checkpoint = resuming.start(
                options.folder, written, identity, options.force, options.resume
            )
            if checkpoint is None:
                return
            around_writing.enter_context(resuming.kept(checkpoint))
            with blaming(tables), recorded_warnings() as warned:
                others = _train(model, weighted, options.runs, checkpoint)
        if not checkpoint.is_writer:
            return
        with blaming(tables), recorded_warnings() as later:
            evidence = gather(model, weighted, None, None)
            diagnosis, factors = judge(model, evidence, others), evidence.factors
            checked, _ = model._recordings(data, None)
            if len(factors) < sum(data.lengths):  # the diagnosis had an excerpt, or left gaps out
                factors = model._factors(checked)
            scores = None if model.frame_shape_ else model._model.scores(checked)
        report = ReportData(
            model,
            diagnosis,
            factors,
            data.lengths,
            [str(table.path) for table in tables],
            tables[0].labels,
            data.notes + warned + later,
            colours,
            data.previews if model.frame_shape_ else None,
            data.clock(),
            scores,
            () if scores is None else worst_moments(model._model, checked, scores),
            data._times,
            data._places,
            events
            and EventMeans.of(
                events.seconds,
                np.where(events.rows[..., None] < 0, np.nan, factors[events.rows]),
                events.conditions,
            ),
        )
        summary = summarise(report, tables, options.request, options.settings) | {
            "identity": identity
        }
        values, names = output_columns(model, factors, options.format)
        values = data.in_file_order(values)
        contents: dict[str, Any] = {
            MODEL: model_bytes(saving.to_saved(model)),
            written[1]: lambda file: write_factors(file, options.format, values, names, tables),
            REPORT: encoded(render(report)),
            SUMMARY: encoded(json.dumps(summary, indent=2) + "\n"),
        }
        contents |= figure_files(report, options.figures) if options.figures else {}
        write_all(options.folder, contents)
        tidy(options.folder, written)
    kind = "linear " * model.linear_ + ("factor" if model.n_components_ == 1 else "factors")
    show(f"{model.n_components_} {kind} of {len(factors)} rows.")
    if not model.frame_shape_:
        show(choice_in_words(model))
    show(str(report.diagnosis))
    show(f"Wrote {', '.join(contents)} in {options.folder}")


class _AroundEvents(NamedTuple):
    rows: np.ndarray  # (events, rows), with -1 where there is none
    seconds: np.ndarray  # from the event
    conditions: np.ndarray


def _events(path: Path, data: FileRecordings, options: FitOptions) -> _AroundEvents:
    """Before the fit, so that events on another clock are refused at once."""
    events = read_events(path, options.request)
    with blaming(data.tables):
        times = need_times(data, "--events needs the rows' times, but the data")
    period = data.period or float(np.nanmedian(np.diff(np.concatenate(times))))
    # A second before and two after, unless that would be too few rows or too many.
    unit = 1.0 if 1e-4 <= period <= 0.2 else 10 * period
    offsets = offsets_of(options.around or (-unit, 2 * unit), period)
    try:
        with recorded_warnings() as warned:
            rows = rows_around(times, period, events.times, offsets)
    except InputError as error:
        raise InputError(f"{events.label}: {error}") from None
    data.notes += warned
    return _AroundEvents(rows, offsets * period, events.conditions)


def _train(
    model: "ContrastiveICA", data: Recordings, runs: int, checkpoint: "Checkpoint"
) -> list["ContrastiveICA"]:
    """Fits the model, and returns those of the further runs."""
    from unbraid.diagnosis._further_runs import further_runs
    from unbraid.training import Callbacks

    def fit(one: "ContrastiveICA", callbacks: Callbacks) -> "ContrastiveICA":
        return one._fit_in_time(data, None, callbacks)

    with progress_display() as display:
        callbacks = Callbacks(display, checkpoint)
        fit(model, callbacks)
        return further_runs(
            model,
            runs,
            fit,
            sum(data.lengths),
            lambda k: callbacks.under_stage_name(f"run {k}/{runs}"),
        )
