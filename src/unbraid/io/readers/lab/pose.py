"""Reading the tracks of DeepLabCut and SLEAP: a channel for each body part and coordinate."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from unbraid._errors import InputError
from unbraid._limits import check_declared
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers import hdf5
from unbraid.io.readers.delimited import text_sheet
from unbraid.io.readers.pickles import plain_content
from unbraid.io.tables.header import split_rows
from unbraid.io.tables.lines import Lines
from unbraid.io.tables.rows import EXACTLY
from unbraid.io.tables.sheet import Column, Sheet, as_text, parsing

# Below these a detection is poor: the programs' own defaults.
CONFIDENCE = {"DeepLabCut": 0.6, "SLEAP": 0.2}
_SCORES = ("likelihood", "score")
_AXES = ["track", "xy", "node", "frame"]
_FEWEST_SEEN = 0.2  # of the frames, that must show a part for it to be kept


def read_sleap_table(path: Path, options: ReadOptions) -> Sheet:
    content = Lines.of_file(path, options.encoding).content[:]
    delimiter = max(",;\t", key=content.partition(b"\n")[0].decode().count)
    with parsing(path, "SLEAP table"):
        decimal = options.decimal or ("," if delimiter == ";" and b"," in content else ".")
        rows = pd.read_csv(io.BytesIO(content), sep=delimiter, decimal=decimal, **EXACTLY)
        rows = rows.fillna({"track": ""})
        is_unclear = rows.duplicated(["frame_idx", "track"], keep=False)
        if is_unclear.mean() > 0.5:
            raise InputError(
                f"{path} has several animals in most frames, and no tracks to tell them apart. "
                "Run SLEAP's tracking, and export it again."
            )
        frames = np.unique(rows["frame_idx"])
        wide = (
            rows[~is_unclear]
            .drop(columns="instance.score")
            .pivot(index="frame_idx", columns="track")
        )
        values = wide.reindex(frames).to_numpy(float)
    titles = [(str(track), *name.rsplit(".", 1)) for name, track in wide.columns]
    sheet = _tracks(str(path), "SLEAP", titles, values, frames, options)
    if count := rows["frame_idx"][is_unclear].nunique():
        sheet.notes.append(f"{path}: an animal is missing in {count} frames that show it twice.")
    return sheet


def read_deeplabcut_table(path: Path, options: ReadOptions) -> Sheet:
    table, label = Lines.of_file(path, options.encoding), str(path)
    head = list(islice(table, 40))
    firsts = [re.split(r"[,;\t]", line)[0].strip('" ').lower() for line in head]
    if not {"scorer", "coords"} <= {*firsts}:
        raise InputError(
            f"{path} has DeepLabCut's columns, but its first does not say 'scorer' and 'coords'. "
            "Give the file as DeepLabCut wrote it."
        )
    head = head[firsts.index("scorer") : firsts.index("coords") + 1]
    delimiter = max(",;\t", key=head[0].count)
    levels = [row.cells for row in split_rows(label, head, delimiter)]
    titles = [(*one[:-1], one[-1].lower()) for one in zip(*levels, strict=False) if any(one)][1:]
    names = dict(enumerate(["frame", *("_".join(title[1:]) for title in titles)]))
    sheet = text_sheet(table, replace(options, missing="gap"), delimiter, names)
    columns = sheet.columns[: len(names)]
    for column in columns:
        if column.fault or not column.is_numeric or len(columns) < len(names):
            raise InputError(
                f"{sheet.place((column.fault or [0])[0], column.name)}: expected a frame's number "
                "and a number for each column of the header. Give the tracks of a video."
            )
    frames, *values = (column.values for column in columns)
    return _tracks(label, "DeepLabCut", titles, np.array(values).T, frames.astype(int), options)


def read_pose_arrays(path: Path, options: ReadOptions) -> Sheet:
    """Another DataFrame, and an array that --key asks for, are read as they are."""
    with parsing(path, "HDF5"), h5py.File(path, "r") as file:
        nodes = dict(hdf5.walk(file))
        if {"tracks", "node_names"} <= nodes.keys() and options.key is None:
            return _sleap(path, nodes, options)
        for name, node in nodes.items():
            if "pandas_type" in node.attrs and options.key in (None, name, f"/{name}"):
                titles, blocks, frames = _data_frame(path, dict(hdf5.walk(node)))
                if titles and all(len(one) > 2 and one[-1] in (*"xyz", *_SCORES) for one in titles):
                    if frames.dtype.kind not in "iu":
                        raise InputError(
                            f"{path} holds labels of single images, which are not in the order of "
                            "time. Give the tracks of a video."
                        )
                    return _tracks(
                        str(path), "DeepLabCut", titles, np.hstack(blocks), frames, options
                    )
        return hdf5.read_arrays(path, file, options)


def _data_frame(
    path: Path, parts: dict[str, Any]
) -> tuple[list[tuple[str, ...]], list[np.ndarray], np.ndarray]:
    """Its columns, a block of values for each type, and its index; in pandas's layouts "table" and
    "fixed". Only one whose columns have several levels has any."""
    titles, blocks = [], []
    if "table" in parts:
        records, facts = hdf5.load(path, parts["table"]), parts["table"].attrs
        for name in (one for one in records.dtype.names or () if one.startswith("values_block_")):
            listed = plain_content(io.BytesIO(bytes(facts[f"{name}_kind"])))
            titles += [tuple(map(str, one)) if isinstance(one, tuple) else () for one in listed]
            blocks.append(records[name])
        return titles, blocks, records["index"]
    while f"{(block := f'block{len(blocks)}')}_items_level0" in parts:
        levels: list[list[str]] = []
        while f"{block}_items_level{len(levels)}" in parts:
            texts, places = (
                hdf5.load(path, parts[f"{block}_items_{kind}{len(levels)}"])
                for kind in ("level", "label")
            )
            levels.append([as_text(text) for text in texts[places]])
        titles += zip(*levels, strict=True)
        blocks.append(hdf5.load(path, parts[f"{block}_values"]))
    return titles, blocks, hdf5.load(path, parts["axis1"]) if "axis1" in parts else np.empty(0)


def _sleap(path: Path, nodes: dict[str, Any], options: ReadOptions) -> Sheet:
    parts, stored = hdf5.load(path, nodes["node_names"]), nodes["tracks"]
    # Files that name no axes have those of MATLAB, or else their reverse.
    is_reversed = not stored.file.attrs.get("transpose", stored.shape[1:3] == (2, len(parts)))
    axes = json.loads(stored.attrs.get("dims", "0")) or _AXES[:: -1 if is_reversed else 1]

    def ordered(dataset: Any, wanted: list[str]) -> np.ndarray:
        own = json.loads(dataset.attrs.get("dims", "0")) or [one for one in axes if one in wanted]
        return hdf5.load(path, dataset).transpose([own.index(one) for one in wanted])

    tracks, scores = ordered(stored, _AXES), nodes.get("point_scores")
    scores = (
        tracks[:, 0] * np.nan if scores is None else ordered(scores, ["track", "node", "frame"])
    )
    known = (
        [as_text(one) for one in np.ravel(nodes["track_names"])] if "track_names" in nodes else []
    )
    animals = known if len(known) == len(tracks) else [f"track_{at}" for at in range(len(tracks))]
    values = np.concatenate([tracks, scores[:, None]], 1).transpose(3, 0, 2, 1)
    titles = [(a, as_text(part), c) for a in animals for part in parts for c in ("x", "y", "score")]
    frames = np.arange(len(values))
    return _tracks(str(path), "SLEAP", titles, values.reshape(len(values), -1), frames, options)


def _tracks(
    label: str,
    program: str,
    titles: Sequence[tuple[str, ...]],
    values: np.ndarray,
    frames: np.ndarray,
    options: ReadOptions,
) -> Sheet:
    """Each title ends in the body part and the coordinate. What all begin with is left off."""
    check_declared(label, values.shape, 8, values.nbytes)
    while len(titles[0]) > 2 and len({title[0] for title in titles}) == 1:
        titles = [title[1:] for title in titles]
    least = CONFIDENCE[program] if options.confidence is None else options.confidence
    found = {title: np.asarray(one, float) for title, one in zip(titles, values.T, strict=True)}
    is_poor = {title[:-1]: np.zeros(len(values), dtype=bool) for title in titles}
    for title, column in found.items():
        # SLEAP gives a point that a person has placed the score 0, or none.
        is_placed = (column == 0) & (program == "SLEAP")
        is_poor[title[:-1]] |= (
            (column < least) & ~is_placed if title[-1] in _SCORES else column != column
        )
    seldom = _seldom_seen(is_poor, as_gaps=options.missing == "gap")
    columns = [
        Column(
            "_".join(title),
            np.where(is_poor[title[:-1]], np.nan, column),
            unit="" if (*title[:-1], "z") in found else "px",
            unfit="seldom detected" if title[:-1] in seldom and not options.columns else None,
        )
        for title, column in found.items()
        if title[-1] not in _SCORES
    ]
    note = (
        f"{label}: {program}'s detections with a confidence under {least:g} are missing. "
        "--confidence sets another bound."
    )
    columns.append(Column("frame", frames, is_index=True, beside=True))
    return Sheet(label, columns, True, notes=[note], typed=True, marks_missing=True)


def _seldom_seen(is_poor: dict[tuple[str, ...], np.ndarray], as_gaps: bool) -> set[tuple[str, ...]]:
    """The parts to leave out. A gap in one part is a gap in all, so ``as_gaps`` the worst are left
    out until enough frames show all the others."""
    seldom, has_gap = set(), np.zeros(1, dtype=bool)
    for at, part in enumerate(sorted(is_poor, key=lambda part: is_poor[part].sum())):
        if at and (has_gap | is_poor[part]).mean() > 1 - _FEWEST_SEEN:
            seldom.add(part)
        elif as_gaps:
            has_gap = has_gap | is_poor[part]
    return seldom
