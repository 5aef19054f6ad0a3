"""Reading the tracks of DeepLabCut and SLEAP: a channel for each body part and coordinate."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unbraid._errors import InputError
from unbraid._limits import check_declared
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers import hdf5
from unbraid.io.readers.delimited import EXACTLY, Text, text_sheet
from unbraid.io.readers.pickled_literals import literals
from unbraid.io.tables.header import split_rows
from unbraid.io.tables.sheet import Column, Sheet, as_text, parsing

# Below these a detection is poor: the programs' own defaults.
CONFIDENCE = {"DeepLabCut": 0.6, "SLEAP": 0.2}
_SCORES = ("likelihood", "score")
_SLEAP_HEADER = "track,frame_idx,instance.score"
_FEWEST_SEEN = 0.2  # of the frames, that must show a part for it to be kept


def pose_header(table: Text) -> list[str]:
    """The lines of the header that DeepLabCut or SLEAP has written, if it has one."""
    head = list(islice(table.lines(), 20))
    firsts = [re.split(r"[,;\t]", line)[0].strip('" ').lower() for line in head]
    if "scorer" in firsts and "coords" in firsts:
        return head[firsts.index("scorer") : firsts.index("coords") + 1]
    return [line for line in head[:1] if line.startswith(_SLEAP_HEADER)]


def read_pose_table(table: Text, head: Sequence[str], options: ReadOptions) -> Sheet:
    label = table.label
    if head[0].startswith(_SLEAP_HEADER):
        with parsing(Path(label), "SLEAP table"):
            rows = pd.read_csv(io.StringIO("\n".join(table.lines())), **EXACTLY)
            rows = rows.fillna({"track": ""}).drop(columns="instance.score")
            wide = rows.pivot(index="frame_idx", columns="track").astype(float)
        titles = [(str(track), *name.rsplit(".", 1)) for name, track in wide.columns]
        return _tracks(label, "SLEAP", titles, wide.to_numpy(), wide.index.to_numpy(), options)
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


def read_pose_arrays(path: Path, file: Any, options: ReadOptions) -> Sheet | None:
    """None for an HDF5 file of another kind, and if --key asks for one of its arrays as it is."""
    nodes = dict(hdf5.walk(file))
    if {"tracks", "node_names"} <= nodes.keys() and options.key is None:
        return _sleap(path, nodes, options)
    for name, node in nodes.items():
        if "pandas_type" in node.attrs and options.key in (None, name, f"/{name}"):
            parts = dict(hdf5.walk(node))
            titles = _titles(path, parts)
            if titles and all(len(one) > 2 and one[-1] in (*"xyz", *_SCORES) for one in titles):
                if "table" in parts:
                    records = hdf5.load(path, parts["table"])
                    frames, values = records["index"], records["values_block_0"]
                else:
                    frames, values = (hdf5.load(path, parts[n]) for n in ("axis1", "block0_values"))
                return _tracks(str(path), "DeepLabCut", titles, values, frames, options)
    return None


def _titles(path: Path, parts: dict[str, Any]) -> list[tuple[str, ...]]:
    """The columns of a DataFrame, in pandas's layouts "table" and "fixed"."""
    if "table" in parts and "values_block_0_kind" in parts["table"].attrs:
        pickled = bytes(parts["table"].attrs["values_block_0_kind"])
        runs = groupby(literals(pickled), lambda one: isinstance(one, str))
        return [tuple(map(str, run)) for is_text, run in runs if is_text]
    levels: list[list[str]] = []
    while f"block0_items_level{len(levels)}" in parts:
        texts, places = (
            hdf5.load(path, parts[f"block0_items_{kind}{len(levels)}"])
            for kind in ("level", "label")
        )
        levels.append([as_text(text) for text in texts[places]])
    return list(zip(*levels, strict=True))


def _sleap(path: Path, nodes: dict[str, Any], options: ReadOptions) -> Sheet:
    tracks, parts = hdf5.load(path, nodes["tracks"]), hdf5.load(path, nodes["node_names"])
    has_scores = "point_scores" in nodes
    scores = hdf5.load(path, nodes["point_scores"]) if has_scores else tracks[:, 0] * np.nan
    if tracks.shape[1:3] != (2, len(parts)):  # saved with the frames first
        tracks, scores = tracks.T, scores.T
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
