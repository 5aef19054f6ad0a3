"""``unbraid transform``."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unbraid._errors import InputError
from unbraid._frames import describe
from unbraid._load import load_as
from unbraid.cli.inputs import Recordings, blaming, read_inputs
from unbraid.cli.outputs import MODEL, SUMMARY, check_file
from unbraid.cli.summary import read_summary
from unbraid.cli.terminal import show, tell
from unbraid.io.atomic import replacing
from unbraid.io.factors import FORMATS, write_factors
from unbraid.io.reading import takes_key
from unbraid.io.request import NO_TIME, Request


def run(
    source: Path,
    files: Sequence[Path],
    output: Path,
    request: Request,
    missing: str | None,
    force: bool,
) -> None:
    """What ``request`` and ``missing`` leave open is read as it was for the fit."""
    kind = output.suffix.lower()[1:]
    if kind not in FORMATS:
        raise InputError(f"{output}: the name of the output must end in .{', .'.join(FORMATS)}.")
    model_path = source / MODEL if source.is_dir() else source
    check_file(output, [*files, model_path], force)
    model = load_as("ContrastiveICA", model_path)
    if not model.shared_:
        tell("note", "The model has two modalities. Files are taken to be of the first.")
    names = getattr(model, "feature_names_in_", np.array([])).tolist() or None
    model.set_params(missing=missing or model.missing)
    request = _as_in_fit(request, read_summary(source / SUMMARY), any(map(takes_key, files)))
    # Without a window each row stands alone, so neither order nor jumps matter.
    request = replace(request, channels=names, missing=model.missing, in_order=model.window > 1)
    tables = read_inputs(files, replace(request, frame_shape=model.frame_shape_))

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
    data = Recordings(tables, names)
    with blaming(tables):
        factors = data.in_file_order(model.transform(data.table()[0], lengths=data.lengths))
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as file:
        write_factors(file, kind, factors, model.get_feature_names_out().tolist(), tables)
    show(f"Wrote {factors.shape[1]} factors of {len(factors)} rows to {output}")


def _as_in_fit(request: Request, summary: dict[str, Any], with_key: bool) -> Request:
    reading = summary.get("reading")
    earlier = {
        name: value
        for name, value in (reading.items() if isinstance(reading, dict) else ())
        if name in ("key", "group", "time", "dates")
        and isinstance(value, str)
        and getattr(request, name) is None
        and (name != "key" or with_key)
    }
    columns = {earlier.get("group"), earlier.get("time")} - {None, NO_TIME}
    return replace(request, **earlier, optional=frozenset(map(str, columns)))  # type: ignore[arg-type]
