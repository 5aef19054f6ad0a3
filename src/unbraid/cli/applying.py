"""``unbraid transform``, ``remove`` and ``export``, which apply a fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid._frames import describe
from unbraid._load import load_as
from unbraid.cli.common.inputs import blaming, read_inputs
from unbraid.cli.common.outputs import MODEL, SUMMARY, check_file, output_columns
from unbraid.cli.common.terminal import show, tell
from unbraid.cli.summary import read_summary
from unbraid.data.clocks import jumps_in
from unbraid.io import eeg_output
from unbraid.io.atomic import replacing
from unbraid.io.factors import FORMATS, write_factors
from unbraid.io.files import FileRecordings
from unbraid.io.formats import OF_SOME_FORMATS, format_of
from unbraid.io.read_options import NO_TIME, ReadOptions
from unbraid.io.tables.table import Table

_MOST_LISTED = 200  # channels
_KEPT_FROM_THE_FIT = (
    *("key", "group", "time", "dates", "bin", "pivot", "topology", "select", "confidence"),
    *("encoding", "decimal", "transpose"),
)


@dataclass(frozen=True)
class ApplyOptions:
    """What ``request`` and ``missing`` leave open is read as it was for the fit."""

    source: Path
    files: Sequence[Path]
    output: Path
    request: ReadOptions
    missing: str | None
    force: bool

    def kind(self, kinds: Sequence[str] = FORMATS) -> str:
        if (kind := self.output.suffix.lower()[1:]) not in kinds:
            endings = ", .".join(kinds)
            raise InputError(f"{self.output}: the name of the output must end in .{endings}.")
        return kind


def transform(options: ApplyOptions, with_scores: bool, causal: bool) -> None:
    kind, model = (
        options.kind(),
        load_model(options.source, options.output, options.files, options.force),
    )
    if with_scores:
        model._model.need_decoder("--scores")
    if causal:
        model._model.need_causal("--causal")
    data = _read_for(model, options)
    with blaming(data.tables):
        checked, _ = model._recordings(data, None)
        factors = model._factors(checked, causal=causal)
        scores = model._model.scores(checked) if with_scores else None
    _write(options, data, *output_columns(model, factors, kind, scores))
    show(f"Wrote {model.n_components_} factors of {sum(data.lengths)} rows to {options.output}")


def remove(options: ApplyOptions, factors: Sequence[str]) -> None:
    is_eeg = options.kind((*FORMATS, *eeg_output.FORMATS)) in eeg_output.FORMATS
    model = load_model(options.source, options.output, options.files, options.force)
    model._model.need_decoder("remove")
    names = model.get_feature_names_out().tolist()
    chosen = [part.strip() for given in factors for part in given.split(",")]
    chosen = [f"factor_{one}" if one.isdecimal() else one for one in chosen]
    if unknown := [one for one in chosen if one not in names]:
        raise InputError(
            f"{options.source} has no {quoted(unknown)}. --factors takes the numbers 1 to "
            f"{len(names)}, as in the report, or names such as factor_1."
        )
    data = _read_for(model, options, in_order=is_eeg)
    if is_eeg:
        eeg_output.check_writable(options.output, data)
    with blaming(data.tables):
        checked, _ = model._recordings(data, None)
        cleaned = model._model.removed(checked, model._factors(checked), model._positions(chosen))
    if is_eeg:
        eeg_output.write_eeg(options.output, data, cleaned)
    else:
        for table in data.tables:
            table.stamps.update(_breaks_in_words(table))
        _write(options, data, cleaned, data.channels or data.tables[0].labels)
    show(f"Wrote {cleaned.shape[1]} channels without {', '.join(chosen)} to {options.output}")


def _breaks_in_words(table: Table) -> dict[str, np.ndarray]:
    """A column for --group, if the file marks breaks that its time and its groups do not show."""
    lengths, clock = table.timeline.lengths, table.stamps.get("time")
    n_shown = len(table.timeline.jumps)
    if clock is not None and clock.dtype.kind == "f":
        n_shown = int(jumps_in(np.diff(clock)).sum())
    if (
        len(lengths) <= 1 + n_shown
        or "--group" in table.left_out.values()
        or "epoch" in table.stamps
    ):
        return {}
    names = np.array([f"recording_{at + 1}" for at in range(len(lengths))], dtype=object)
    return {"recording": names.repeat(lengths)}


def export(source: Path, output: Path, force: bool, causal: bool) -> None:
    model = load_model(source, output, (), force)
    from unbraid.ica.uses.exporting import check_name  # brings torch, as the model has by now

    check_name(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    model.export(output, causal=causal)
    rows = "batch, rows" if model._model.has_memory else "rows"
    takes = f"({rows}, {model.n_features_in_})"
    takes = f"({rows}) frames of {describe(model.frame_shape_)}" if model.frame_shape_ else takes
    show(f"Wrote {output}, which takes {takes} and gives ({rows}, {model.n_components_}).")
    names, units = getattr(model, "feature_names_in_", []), model._model.units or []
    is_one_unit = len(set(units)) == 1
    for what, words in (("channels", list(names)), ("units", [] if is_one_unit else units)):
        if words:
            more = ",..." * (len(words) > _MOST_LISTED)
            show(f"The {what}, in order: {','.join(words[:_MOST_LISTED])}{more}")
    if is_one_unit:
        of_plumed = " PLUMED gives nm, unless its input has UNITS LENGTH=A." * (units[0] == "Å")
        show(f"They must be in {units[0]}.{of_plumed}")
    if model._model.has_memory:
        tell(
            "note",
            "The model takes each row's factors from its neighbours too, and refuses single rows, "
            "as a simulation gives them. For those, fit with --smoothing 1.",
        )


def load_model(source: Path, output: Path | None, files: Sequence[Path], force: bool) -> Any:
    """Once it is clear that the output can be written."""
    path = source / MODEL if source.is_dir() else source
    if output:
        check_file(output, [*files, path], force)
    model = load_as("ContrastiveICA", path)
    if not model.shared_:
        tell("note", "The model has two modalities. This concerns the first.")
    return model


def _write(
    options: ApplyOptions, data: FileRecordings, values: np.ndarray, names: Sequence[str]
) -> None:
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(options.output) as file:
        write_factors(file, options.kind(), data.in_file_order(values), names, data.tables)


def _read_for(model: Any, options: ApplyOptions, in_order: bool = False) -> FileRecordings:
    """The files, with the model's channels. Their time is checked if the model needs the rows
    ``in_order``, or the caller does."""
    names = getattr(model, "feature_names_in_", np.array([])).tolist() or None
    model.set_params(missing=options.missing or model.missing)
    summary = read_summary(options.source / SUMMARY)
    request = as_in_fit(options.request, summary, options.files)
    request = replace(request, channels=names, missing=model.missing)
    request = replace(request, frame_shape=model.frame_shape_)
    data = read_inputs(options.files, request) if in_order else _read(options.files, request, model)
    tables = data.tables

    found = tables[0].values.shape[1]
    if tables[0].frame_shape != model.frame_shape_:
        own = f"frames of {describe(model.frame_shape_)}" if model.frame_shape_ else "channels"
        raise InputError(
            f"{tables[0].path} has {tables[0].content}, but the model was fitted on {own}. Give "
            "files like those of the fit."
        )
    if not model.frame_shape_ and found != model.n_features_in_:
        raise InputError(
            f"{tables[0].path} has {found} channels, but the model was fitted on "
            f"{model.n_features_in_}. Give the same channels, if need be with --columns."
        )
    if (names is None) != (tables[0].channels is None):
        tell(
            "note", "Channels are matched by position: the file or the model has no names for them."
        )
    data.channels = names
    return data


def _read(files: Sequence[Path], request: ReadOptions, model: Any) -> FileRecordings:
    if not model._model.needs_order(model.missing):  # then neither order nor jumps matter
        return read_inputs(files, replace(request, in_order=False))
    try:
        return read_inputs(files, request)
    except InputError as error:
        read_inputs(files, replace(request, in_order=False))  # raises what is not about the order
        raise InputError(
            f"{error} The model takes each row's factors from its neighbours in time too. For rows "
            "in any order, fit with --smoothing 1 and no window."
        ) from None


def as_in_fit(request: ReadOptions, summary: dict[str, Any], files: Sequence[Path]) -> ReadOptions:
    reading, taken = (
        summary.get("reading"),
        {flag for path in files for flag in format_of(path).flags},
    )
    earlier: dict[str, Any] = {
        name: value
        for name, value in (reading.items() if isinstance(reading, dict) else ())
        if name in _KEPT_FROM_THE_FIT
        and isinstance(value, {"confidence": float, "transpose": bool}.get(name, str))
        and getattr(request, name) is (False if name == "transpose" else None)
        and (name not in OF_SOME_FORMATS or name in taken)
    }
    if "bin" in earlier and request.period is None and isinstance(reading, dict):
        earlier["period"] = reading.get("period")  # which is then the unit of the file's times
    columns = {earlier.get("group"), earlier.get("time")} - {None, NO_TIME}
    return replace(request, **earlier, optional=frozenset(map(str, columns)))
