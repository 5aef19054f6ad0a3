"""Reading a pickle's NumPy arrays, in plain lists and dicts, without running anything it names.

Not even NumPy's own functions get the file's arguments, since they can be made to take bytes for
pointers. Stand-ins collect each array's shape, type and bytes, which are checked and then viewed.
"""

import pickle
import re
from pathlib import Path
from typing import IO, Any

import numpy as np

from unbraid._errors import InputError
from unbraid.io.tables.sheet import parsing


class _RefusedError(Exception):
    """Its argument is what the pickle asked for."""


class _Type:
    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code) if re.fullmatch(r"[biuf]\d{1,2}", code) else None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype and self.dtype.newbyteorder(state[1])


class _Array:
    def __init__(self, *_: object) -> None:
        self.values: Any = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, by_columns, content = state
        self.values = _viewed(content, kind, shape, "F" if by_columns else "C")


def _viewed(content: Any, kind: _Type, shape: Any, order: Any) -> Any:
    """An array of numbers. Of any other, just the content: for objects, that is a list of them."""
    if kind.dtype is None:
        return content
    data = content.encode("latin-1") if isinstance(content, str) else content
    return np.frombuffer(data, kind.dtype).reshape(shape, order=order)


def _inert() -> type:
    """A class that takes whatever a pickle does with one, and keeps nothing."""
    methods = "__init__", "__call__", "__setstate__", "__setitem__", "append", "extend"
    return type("Inert", (), dict.fromkeys(methods, lambda *_, **__: None))


class _Unpickler(pickle.Unpickler):
    passes_over_others = False

    def find_class(self, module: str, name: str) -> Any:
        # Fresh each time, for a pickle can also set attributes on whatever it is given.
        stand_ins = {
            "numpy.ndarray": object(),
            "numpy.dtype": lambda *args: _Type(*args),
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy.core.numeric._frombuffer": lambda *args: _viewed(*args),
            "numpy.core.multiarray.scalar": lambda kind, content: _viewed(content, kind, (), "C"),
            "_codecs.encode": lambda text, _: text.encode("latin-1"),  # bytes, up to protocol 2
            "__builtin__.bytes": lambda: b"",
        }
        wanted = f"{module}.{name}"
        if (
            found := stand_ins.get(wanted.replace("numpy._core.", "numpy.core."))
        ) is None and not self.passes_over_others:
            raise _RefusedError(wanted[:100])
        return found or _inert()


def plain_content(file: IO[bytes]) -> Any:
    """Its dicts, lists, tuples, texts, numbers and arrays. Other objects are empty stand-ins."""
    unpickler = _Unpickler(file, encoding="latin-1")
    unpickler.passes_over_others = True

    def plain(value: Any, depth: int) -> Any:
        value = value.values if isinstance(value, _Array) else value
        if isinstance(value, dict) and depth:
            return {key: plain(one, depth - 1) for key, one in value.items()}
        return (
            [plain(one, depth - 1) for one in value] if isinstance(value, list) and depth else value
        )

    return plain(unpickler.load(), 3)


def read_lists_of_arrays(path: Path, names: tuple[str, ...]) -> list[list[np.ndarray]]:
    """What a pickled dict holds under each of these names."""
    with parsing(path, "pickle"), path.open("rb") as file:
        try:
            content = _Unpickler(file, encoding="latin-1").load()
        except _RefusedError as error:
            raise InputError(
                f"{path} names {error}, but only NumPy arrays of numbers are admitted, since "
                "anything else could run code. Nothing in it was run. Fetch the file again."
            ) from None
    found = []
    for name in names:
        entries = content.get(name) if isinstance(content, dict) else None
        listed = entries if isinstance(entries, list | tuple) else [None]
        arrays = [entry.values if isinstance(entry, _Array) else entry for entry in listed]
        if not all(isinstance(array, np.ndarray) for array in arrays):
            raise InputError(
                f"{path} has no list of arrays of numbers under {name!r}. Give another file."
            )
        # A pickle can repeat one array any number of times, at two bytes each.
        if sum(np.asarray(array).nbytes for array in arrays) > 8 * path.stat().st_size + 2**20:
            raise InputError(f"{path} declares far more than it holds. Fetch the file again.")
        found.append([np.asarray(array) for array in arrays])
    return found
