"""What MNE passes over in EDF and BDF files: each signal's unit and rate, and the times of the
records. With those, some signals can be replaced in a copy while all other bytes stay."""

import math
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from scipy.signal import resample

from unbraid.io.text import likeliest_encoding

SUFFIXES = (".edf", ".bdf")
# The header has each of these for all signals in turn, in so many characters.
_FIELDS = {"label": 16, "transducer": 80, "unit": 8, "low": 8, "high": 8, "least": 8, "most": 8}
_FIELDS |= {"filter": 80, "count": 8}
_IN_VOLTS = {"uV": 1e-6, "\xb5V": 1e-6, "\x83\xcaV": 1e-6, "mV": 1e-3}  # which MNE converts
_ANNOTATIONS = re.compile(r"([+-][\d.]+)(?:\x15([\d.]+))?\x14([^\0]*)")


class Edf:
    """Signals are numbered as MNE's channels are, without those that hold annotations."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            head = file.read(256).decode("latin-1")
            n_signals = int(head[252:].strip("\0 "))
            self._fields = {
                name: [file.read(size).decode("latin-1").strip("\0 ") for _ in range(n_signals)]
                for name, size in _FIELDS.items()
            }
        self.path, self._start = path, 256 * (n_signals + 1)
        self._size = 3 if path.suffix.lower() == ".bdf" else 2  # bytes a sample
        self._counts = np.array(self._fields["count"], dtype=int)  # samples in a record
        self._edges = self._size * np.r_[0, self._counts.cumsum()]
        is_text = [label[1:] == "DF Annotations" for label in self._fields["label"]]
        self._texts, self._signals = np.flatnonzero(is_text), np.flatnonzero(~np.array(is_text))
        self._n_records = (path.stat().st_size - self._start) // self._edges[-1]
        self._duration, self.has_pauses = float(head[244:252].strip("\0 ")), head[193:197] == "DF+D"

    @property
    def units(self) -> list[str]:
        """Of the values that MNE gives."""
        own = (self._fields["unit"][at] for at in self._signals)
        return ["V" if one in _IN_VOLTS else _as_text(one) for one in own]

    @property
    def has_one_rate(self) -> bool:
        return len(set(self._counts[self._signals])) == 1

    def onsets(self) -> np.ndarray:
        """Of the records, in seconds from the first."""
        if not (self.has_pauses and len(self._texts)):
            return self._duration * np.arange(self._n_records)
        texts = self._bytes(self._texts[0])
        found = np.array([float(bytes(one).partition(b"\x14")[0]) for one in texts])
        return found - found[0]

    def annotations(self) -> Iterator[tuple[float, float, str]]:
        """Each one's onset from the first record, its duration and its text."""
        content = b"\0".join(self._bytes(at).tobytes() for at in self._texts.tolist())
        lists = _ANNOTATIONS.findall(
            _as_text(re.sub(b"\0+", b"\n", content).decode("latin-1")).replace("\n", "\0")
        )
        origin = float(lists[0][0]) if lists and lists[0][2].startswith("\x14") else 0.0
        for onset, duration, texts in lists:
            for text in filter(None, texts.split("\x14")):
                yield float(onset) - origin, float(duration or 0), text

    def copy_changed(self, target: Path, changes: Mapping[int, np.ndarray]) -> None:
        """``changes`` are added to those signals. They are in MNE's units, and at its rate."""
        shutil.copyfile(self.path, target)
        for at, change in ((self._signals[one], own) for one, own in changes.items()):
            low, high, least, most = (
                float(self._fields[name][at].replace(",", "."))
                for name in ("low", "high", "least", "most")
            )
            padded = np.zeros((self._n_records * self._counts[at], 4), np.uint8)
            padded[:, -self._size :] = self._bytes(at).reshape(-1, self._size)
            digits = padded.view("<i4").ravel() >> 8 * (4 - self._size)
            values = low + (digits - least) * (high - low) / (most - least)
            change = change if len(change) == len(values) else resample(change, len(values))
            values += change / _IN_VOLTS.get(self._fields["unit"][at], 1)
            if not min(low, high) <= values.min() <= values.max() <= max(low, high):
                low = self._write_bound(target, "low", at, values.min(), -1)
                high = self._write_bound(target, "high", at, values.max(), 1)
            digits = np.rint(least + (values - low) * (most - least) / (high - low)).astype("<i4")
            new = digits.view(np.uint8).reshape(-1, 4)[:, : self._size]
            self._bytes(at, target)[:] = new.reshape(self._n_records, -1)

    def _write_bound(self, target: Path, name: str, at: int, value: float, side: int) -> float:
        """Rounded outwards, to the field's eight characters."""
        places = max(0, 7 - len(f"{value + side:.0f}"))
        text = f"{side * math.ceil(side * value * 10**places) / 10**places:.{places}f}"
        if len(text) > 8:
            raise ValueError(f"{value:g} does not fit its header")
        before = sum(list(_FIELDS.values())[: list(_FIELDS).index(name)]) * len(self._counts)
        with target.open("r+b") as file:
            file.seek(256 + before + 8 * at)
            file.write(text.ljust(8).encode())
        return float(text)

    def _bytes(self, at: int, copy: Path | None = None) -> np.ndarray:
        """(records, bytes) of one signal. Those of a copy may be written to."""
        shape, mode = (self._n_records, self._edges[-1]), "r+" if copy else "r"
        records = np.memmap(copy or self.path, np.uint8, mode, self._start, shape)  # type: ignore[call-overload]
        return records[:, self._edges[at] : self._edges[at + 1]]


def _as_text(latin: str) -> str:
    """The standard asks for ASCII and UTF-8, and many recorders write Latin-1."""
    content = latin.encode("latin-1")
    return content.decode(likeliest_encoding(re.sub(rb"[\0- ]", b" ", content)), "replace")
