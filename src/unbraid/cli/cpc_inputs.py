"""From the files on a command line to CPC's items."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unbraid._checks import quoted, row_chunks
from unbraid._errors import InputError
from unbraid._frames import Frames
from unbraid.cli.common.inputs import read_inputs
from unbraid.cpc._modality import Items
from unbraid.cpc._series import series_of
from unbraid.io.folders import files_in
from unbraid.io.formats import TABLES, folder_format
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers import audio, images
from unbraid.io.text import text_blocks
from unbraid.words import _prose as prose

SUFFIXES = {
    "audio": audio.SUFFIXES,
    "image": images.SUFFIXES,
    "text": prose.SUFFIXES,
    "series": TABLES,
}


@dataclass(frozen=True)
class Source:
    files: Sequence[Path]
    request: ReadOptions
    lines: bool

    def modality(self) -> str:
        """Only if the files' types leave no doubt. Transcripts and labels may lie beside sound."""
        every = sorted({suffix for suffixes in SUFFIXES.values() for suffix in suffixes})
        found = {path.suffix.lower() for path in files_in(self.files, every)}
        kinds = [kind for kind in ("audio", "image") if found & set(SUFFIXES[kind])]
        if len(kinds) == 1:
            return kinds[0]
        if not kinds and found <= {".csv", ".tsv", ".xlsx", ".parquet"}:
            return "series"
        raise InputError(
            f"Files of the types {quoted(sorted(found))} do not tell what they hold. Add "
            "--modality with audio, series, image or text."
        )

    def paths(self, modality: str) -> list[Path]:
        return files_in(
            self.files, SUFFIXES[modality], lambda f: modality == "series" and folder_format(f)
        )

    def entries(self, modality: str, line_by_line: bool, labels: Path | None = None) -> Any:
        """What the modality reads. ``line_by_line`` makes each line of text an item."""
        if modality != "text" and self.lines:
            raise InputError(f"--lines is for text, not {modality}. Leave it out.")
        paths = self.paths(modality)
        paths = [
            p for p in paths if not (labels and labels.exists() and p.samefile(labels))
        ] or paths
        in_arrays = modality == "image" and any(
            p.suffix.lower() not in images.SUFFIXES for p in paths
        )
        if modality == "series":
            return series_of(read_inputs(paths, self.request))
        if in_arrays:
            return _stacked(paths, self.request)
        if self.request != ReadOptions(
            encoding=self.request.encoding if modality == "text" else None
        ):
            raise InputError("The flags on reading are for tables and arrays. Leave them out.")
        return self._documents(paths, line_by_line) if modality == "text" else paths

    def _documents(self, paths: Sequence[Path], line_by_line: bool) -> Items:
        names, documents = [], list[Any]()
        for path in paths:
            text = "".join(text_blocks(path, self.request.encoding))
            if not text.strip():
                raise InputError(f"{path} is empty. Leave it out.")
            lines = [(at, one) for at, one in enumerate(text.split("\n"), start=1) if one.strip()]
            if self.lines and line_by_line:
                names += [f"{path}#{at}" for at, _ in lines]
                documents += [[line] for _, line in lines]
            else:
                names.append(str(path))
                documents.append([line for _, line in lines] if self.lines else text)
        return Items(names, documents)


def _stacked(paths: Sequence[Path], request: ReadOptions) -> Items:
    data = read_inputs(paths, request)
    tables = data.tables
    if not tables[0].frame_shape:
        raise InputError(f"{paths[0]} has {tables[0].content}, not images. Use --modality series.")
    names = [f"{table.path}#{at}" for table in tables for at in range(len(table.values))]
    return Items(names, Frames(data.arrays[0].source))


def only(items: Items, kept: np.ndarray) -> Items:
    rows = np.flatnonzero(kept)
    data = items.data[rows] if isinstance(items.data, Frames) else [items.data[at] for at in rows]
    return Items([items.names[at] for at in rows.tolist()], data)


def top_folders(names: Sequence[str], files: Sequence[Path]) -> list[str]:
    """The groups of LibriSpeech's layout: the first folders in which the items' paths differ."""
    folders = [Path(name).parent.parts for name in names]
    for depth in range(1, max(map(len, folders)) + 1):
        if len({parts[:depth] for parts in folders}) > 1:
            return [str(Path(*parts[:depth])) for parts in folders]
    raise InputError(
        f"--negatives group needs groups, but all of {quoted(files, 3)} is in one folder. Give "
        "each group a folder, or a column 'group' in --labels."
    )


def digest(items: Items, groups: Sequence[str] | None) -> str:
    """Of the content, whatever the files are called."""
    total = hashlib.sha256(
        str(groups and np.unique(groups, return_inverse=True)[1].tolist()).encode()
    )
    for item in [items.data] if isinstance(items.data, Frames) else items.data:
        total.update(json.dumps(item if isinstance(item, list) else item.shape).encode())
        for rows in () if isinstance(item, list) else row_chunks(*item.shape):
            total.update(np.ascontiguousarray(item[rows]).data)
    return total.hexdigest()
