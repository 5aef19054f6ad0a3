"""Downloads into a cache, which only ever holds what arrived whole and could be read."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from unbraid._errors import InputError
from unbraid.io.folders import Location

_PATIENCE = 60  # seconds of silence from the server


def cache_folder(cache: Location | None) -> Path:
    import pooch  # brings requests, which nothing else needs

    return Path(pooch.os_cache("unbraid") if cache is None else cache)


def fetch(url: str, target: Path, prepare: Callable[[Path], Path]) -> None:
    """Unless ``target`` is there. ``prepare`` checks the download, and gives what to keep.

    The hosts publish no checksums that could be pinned here, so reading the file is the test.
    """
    import pooch

    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".part-", dir=target.parent) as scratch:
        download = Path(scratch) / "download"
        try:
            pooch.HTTPDownloader(timeout=_PATIENCE, chunk_size=2**20)(url, str(download), None)
            ready = prepare(download)
        except (OSError, InputError) as error:
            cause = str(error).replace(str(download), "the download").replace(scratch + os.sep, "")
            raise InputError(
                f"{url} could not be fetched, and nothing is kept: {cause[:400].rstrip('.')}. "
                "Try again, or download it yourself and give its path."
            ) from None
        if not target.exists():  # another process may have been quicker
            ready.replace(target)


def fetch_known(url: str, sha256: str, target: Path) -> Path:
    """Download a file whose checksum is known, unless ``target`` has that checksum already."""
    import pooch

    downloader = pooch.HTTPDownloader(timeout=_PATIENCE)
    try:
        pooch.retrieve(url, sha256, target.name, target.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = "it has another checksum" if type(error) is ValueError else str(error)[:300]
        raise InputError(
            f"{url} could not be fetched: {cause.rstrip('.')}. Try again, or download it yourself "
            f"and put it in the folder {target.parent}, as {target.name}."
        ) from None
    return target
