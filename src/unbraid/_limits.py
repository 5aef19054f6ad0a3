"""Limits on size, far above real use. They are checked against what a file declares, before any
memory is set aside for it. docs/how-to/files.md states them."""

import math
from collections.abc import Sequence

from unbraid._errors import InputError

MOST_CHANNELS = 2**16
LONGEST_WINDOW = 2**14
WIDEST_WINDOW = 2**18  # rows times channels
MOST_VALUES = 2**31  # in an array that is read into memory
MOST_TEXT = 2**31  # bytes
LONGEST_LINE = 2**22
LONGEST_SIDE = 2**11  # pixels, of a frame as it is read
# Beyond this many bytes, a content must not be out of all proportion to its file. Deflate packs
# zeros about a thousandfold, and a table as text rarely more than twentyfold.
ALWAYS_UNPACKED = 2**28
ARRAY_PACKING, TEXT_PACKING = 2000, 200


def check_channels(label: str, count: int) -> None:
    if count > MOST_CHANNELS:
        raise InputError(
            f"{label} has {count:,} channels, and the limit is {MOST_CHANNELS:,}. If time runs "
            "across the columns, add --transpose. Otherwise reduce them first, as with PCA."
        )


def check_window(window: int, n_channels: int = 1) -> None:
    if window > LONGEST_WINDOW or window * n_channels > WIDEST_WINDOW:
        raise InputError(
            f"A window of {window:,} rows is past the limit of {LONGEST_WINDOW:,} rows, or "
            f"{WIDEST_WINDOW:,} values over all channels. Shorten it, or downsample the data."
        )


def check_declared(
    label: str, shape: Sequence[int], item_bytes: int, file_bytes: int, on_disk: bool = False
) -> None:
    """Refuse an array of this shape, in a file of this size, before it is read."""
    n_values = math.prod(map(int, shape))
    is_plausible = n_values * item_bytes <= ARRAY_PACKING * file_bytes
    if n_values > MOST_VALUES and not (on_disk and is_plausible):
        raise InputError(
            f"{label} declares {n_values:,} values (shape {tuple(shape)}), and the limit is "
            f"{MOST_VALUES:,}. Downsample it or take a part; if it should be small, it is damaged."
        )
    if n_values * item_bytes > max(ALWAYS_UNPACKED, ARRAY_PACKING * file_bytes):
        raise InputError(
            f"{label} declares {n_values * item_bytes:,} bytes (shape {tuple(shape)}) in a file of "
            f"{file_bytes:,}, past the limit of {ARRAY_PACKING} to one. It is damaged or was "
            "never filled. Save it again, without compression."
        )


def check_text(label: str, n_bytes: int, file_bytes: int) -> None:
    limit = min(MOST_TEXT, max(ALWAYS_UNPACKED, TEXT_PACKING * file_bytes))
    if n_bytes > limit:
        raise InputError(
            f"{label} holds over {limit:,} bytes of text, the limit for a file of its size. "
            "Split it, or save it as Parquet or .npy."
        )
