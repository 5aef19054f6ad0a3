"""From a text file, gzipped or not, to its text."""

import codecs
import gzip
from pathlib import Path

from unbraid._errors import InputError
from unbraid._limits import check_text
from unbraid.io.sheet import parsing

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: Path) -> str:
    content = _content(path)
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        # Windows' Western encoding, which agrees with Latin-1 on every letter.
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8, .npy or Parquet.")
    return text


def _content(path: Path) -> bytes:
    size = path.stat().st_size
    check_text(str(path), size, size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with parsing(path, "gzip"), gzip.open(path) as file:
        while file.read(2**22):  # once without keeping it, as gzip declares no size to trust
            check_text(str(path), file.tell(), size)
        file.seek(0)
        return file.read()
