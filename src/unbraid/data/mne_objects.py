"""What of MNE's `Raw`, `Epochs` and `Evoked` is fit for use.

MNE is imported only once it has made them.
"""

import re
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from unbraid._checks import quoted, row_chunks
from unbraid._errors import InputError
from unbraid._limits import check_channels
from unbraid.data.recordings import Recordings
from unbraid.data.spool import stacked

MARKED_BAD = "marked bad"
_TRIGGER = re.compile(r"(status|sti|stim|trig|trg|trigger|marker|event)s?[\W_]*\d*", re.IGNORECASE)
UNIT_CODES = {"V": 107, "T": 112, "T/m": 201, "M": 6, "S": 110, "°C": 114, "m": 1, "s": 3}  # FIF's
# Head position, shielding, the system's status, flux excitation, reference coils and dipole fits.
_OF_THE_SYSTEM = ("chpi", "ias", "syst", "exci", "ref_meg", "dipole", "gof")
_JOINS = re.compile(r"edge|boundary|new segment|-99$", re.IGNORECASE)  # EEGLAB has the last too


def is_mne(X: Any) -> bool:
    """Also for a list of them."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    return all(hasattr(first, name) for name in ("ch_names", "info", "get_data", "times"))


def is_epochs(source: Any) -> bool:
    return hasattr(source, "drop_log")


def is_evoked(source: Any) -> bool:
    return hasattr(source, "nave")


def electrode_places(source: Any) -> dict[str, tuple[float, ...]]:
    """Of the EEG channels, under their names: as the file has them, or else by the 10-20 system."""
    kinds = zip(source.info["chs"], source.get_channel_types(), strict=True)
    own = {one["ch_name"]: one["loc"][:3] for one, kind in kinds if kind == "eeg"}
    found = {name: xyz for name, xyz in own.items() if np.isfinite(xyz).all() and xyz.any()}
    if own and not found:
        standard = (
            import_module("mne.channels")
            .make_standard_montage("easycap-M1")
            .get_positions()["ch_pos"]
        )
        standard = {name.lower(): xyz for name, xyz in standard.items()}
        plain = {name: re.sub(r"^eeg |[-.].*", "", name.lower()) for name in own}
        found = {name: standard[key] for name, key in plain.items() if key in standard}
    return {name: tuple(xyz.tolist()) for name, xyz in found.items()}


def unfit_channels(source: Any) -> dict[str, str]:
    """The reason to leave a channel out, under its name."""
    unfit = dict.fromkeys(source.info["bads"], MARKED_BAD)
    for name, kind in zip(source.ch_names, source.get_channel_types(), strict=True):
        if kind == "stim" or _TRIGGER.fullmatch(name):
            unfit[name] = "trigger"
        elif kind in _OF_THE_SYSTEM:
            unfit[name] = "the system's own"
    return unfit


def units(source: Any) -> list[str]:
    names = {code: name for name, code in UNIT_CODES.items()}
    both = zip(source.info["chs"], source.get_channel_types(), strict=True)
    return ["" if kind == "stim" else names.get(int(one["unit"]), "") for one, kind in both]


def awaits_projection(source: Any) -> bool:
    """MNE applies projectors to epochs as it cuts them, but to a `Raw` only when asked."""
    return not all(projector["active"] for projector in source.info["projs"])


def projected(source: Any) -> Any:
    return source.copy().apply_proj(verbose="error") if awaits_projection(source) else source


def good_spans(label: str, source: Any) -> list[slice]:
    """Of epochs, each one's rows, with all laid end to end. Of a `Raw`, the stretches between what
    is marked bad, which are also cut wherever recordings were joined."""
    if is_epochs(source):
        source.drop_bad(verbose="error")  # which MNE puts off until the data is read
        length = len(source.times)
        spans = [slice(at * length, (at + 1) * length) for at in range(len(source))]
    elif is_evoked(source):
        spans = [slice(0, len(source.times))]
    else:
        marks, n_rows = source.annotations, int(source.n_times)
        times = marks.onset[:, None] + marks.duration[:, None] * [0, 1] - source.first_time
        # A mark between two samples, as EEGLAB's boundaries are, begins at the later one.
        ends = np.floor(times * source.info["sfreq"] + 0.6).astype(int).clip(0, n_rows)
        is_bad, cuts = np.zeros(n_rows + 1, dtype=bool), {0, n_rows}
        for (start, stop), text in zip(ends.tolist(), marks.description, strict=True):
            if text.lower().startswith("bad"):
                is_bad[start:stop] = True
                cuts |= {start, stop}
            elif _JOINS.match(text):
                cuts.add(start)
        spans = [slice(*span) for span in pairwise(sorted(cuts)) if not is_bad[span[0]]]
    if not spans:
        raise InputError(f"{label}: all of it is marked bad. Remove some of the marks.")
    return spans


def samples(source: Any, spans: Sequence[slice], picks: Sequence[int]) -> np.ndarray:
    """(rows, channels) in SI units, with the spans end to end, and all projectors applied."""
    source = projected(source)
    if is_epochs(source):
        epochs = (source.get_data(picks, item=at, verbose="error") for at in range(len(source)))
        return stacked(np.ascontiguousarray(one[0].T) for one in epochs)
    if is_evoked(source):
        return source.data[list(picks)].T
    return stacked(
        source.get_data(picks, span.start + rows.start, span.start + rows.stop, verbose="error").T
        for span in spans
        for rows in row_chunks(span.stop - span.start, len(picks))
    )


def as_sessions(X: Any, channels: Sequence[str] | None, may_differ: bool) -> list[Recordings]:
    """One for each object in X. ``channels`` are a fitted model's, and those of them that an object
    marks bad are missing there. Without them it takes those that are fit for use: in all of the
    objects, or in each if they ``may_differ``."""
    sources, found = X if isinstance(X, list | tuple) else [X], []
    unfit = {name for source in sources for name in unfit_channels(source)}
    in_all = channels or [name for name in sources[0].ch_names if name not in unfit]
    for source in sources:
        if source.info["sfreq"] != sources[0].info["sfreq"]:
            raise InputError("The recordings in X differ in their rates. Resample them to one.")
        if not may_differ and (lacking := [one for one in in_all if one not in source.ch_names]):
            raise InputError(
                f"X lacks the channels {quoted(lacking)}. Give the same throughout, or fill them "
                'in with missing="impute".'
            )
        wanted = source.ch_names if may_differ and not channels else in_all
        skipped = source.info["bads"] if channels else unfit_channels(source)
        names = [name for name in wanted if name in source.ch_names and name not in skipped]
        if not names:
            raise InputError("X has only trigger channels and bad ones. Check X.info['bads'].")
        check_channels("X", len(names))
        spans, picks = good_spans("X", source), [source.ch_names.index(one) for one in names]
        ends = np.cumsum([span.stop - span.start for span in spans])
        arrays, own = np.split(samples(source, spans, picks), ends[:-1]), units(source)
        data = Recordings(arrays, names, [own[at] for at in picks], 1 / source.info["sfreq"])
        data._missing, data._has_checked_codes = "error" if names == in_all else "impute", True
        found.append(data)
    return found


def over_all_samples(X: Any, values: np.ndarray) -> Any:
    """From a row for each row of `as_recordings`, to one for each sample: NaN in bad spans."""
    found = []
    for source in X if isinstance(X, list | tuple) else [X]:
        spans = good_spans("X", source)
        n_rows = spans[-1].stop if is_epochs(source) or is_evoked(source) else source.n_times
        found.append(np.full((n_rows, *values.shape[1:]), np.nan, values.dtype))
        for span in spans:
            found[-1][span], values = np.split(values, [span.stop - span.start])
    return found if isinstance(X, list | tuple) else found[0]


def with_channels(source: Any, channels: Sequence[str], values: np.ndarray) -> Any:
    """A copy in which these channels have ``values``, a row for each sample, where not NaN.
    Projectors that wait to be applied still do, so only the change is made to what they act on."""

    def replaced(old: np.ndarray) -> np.ndarray:
        new = np.moveaxis(values[:, own].reshape(*old.shape[:-2], -1, len(own)), -1, -2)
        if awaits_projection(source):
            new = new + old[..., picks, :] - projected(source).get_data(picks)
        old[..., picks, :] = np.where(np.isnan(new), old[..., picks, :], new)
        return old

    own = [at for at, name in enumerate(channels) if name in source.ch_names]
    picks = [source.ch_names.index(channels[at]) for at in own]
    if is_evoked(source):
        copy = source.copy()
        copy.data = replaced(copy.data)
        return copy
    copy, every = source.copy().load_data(), np.arange(len(source.ch_names))
    return copy.apply_function(replaced, every, channel_wise=False, verbose="error")
