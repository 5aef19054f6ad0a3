"""Writing the features of named items, as they come."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pandas as pd

from unbraid.data.spool import spool
from unbraid.io.factors import write_pieces

FORMATS = ("csv", "parquet", "npy", "npz")
_ROWS_AT_ONCE = 2**14


def write_features(
    file: BinaryIO, kind: str, names: Sequence[str], features: Iterable[np.ndarray]
) -> None:
    """Each item's are (frames, features), or pooled. An .npz file has an array for each item."""
    names = [name.encode(errors="backslashreplace").decode() for name in names]
    if kind == "npy":
        np.save(file, spool(map(np.atleast_2d, features)))
    elif kind == "npz":
        with zipfile.ZipFile(file, "w") as archive:
            for name, values in zip(names, features, strict=True):
                # No folders, so that unpacking the file cannot write outside its place.
                member = name.replace("\\", "/").strip("/").replace("/", "__") + ".npy"
                with archive.open(member, "w", force_zip64=True) as entry:
                    np.save(entry, values)
    else:
        write_pieces(file, kind, _tables(names, features))


def _tables(names: Sequence[str], features: Iterable[np.ndarray]) -> Iterator[pd.DataFrame]:
    held, count = [], 0
    for at, values in enumerate(features):
        held.append(np.atleast_2d(values))
        count += len(held[-1])
        if count >= _ROWS_AT_ONCE or at == len(names) - 1:
            sizes = [len(one) for one in held]
            stamps = {
                "item": np.repeat(np.array(names[at + 1 - len(held) : at + 1], object), sizes)
            }
            if values.ndim == 2:
                stamps["frame"] = np.concatenate([np.arange(size) for size in sizes])
            columns = {f"feature_{k + 1}": one for k, one in enumerate(np.concatenate(held).T)}
            yield pd.DataFrame(stamps | columns)
            held, count = [], 0
