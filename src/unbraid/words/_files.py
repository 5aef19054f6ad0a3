"""Text files as a corpus that can be read again and again."""

import os
import warnings
from collections.abc import Iterable, Iterator

from unbraid._checks import check_choice
from unbraid._errors import UnbraidWarning
from unbraid.io.folders import Location, files_in
from unbraid.words import _prose as prose

_SAMPLE = 200  # tokens at the start of a file, by which its script is judged


class TextFiles:
    """The lines of plain or gzipped text files, each as a list of tokens. Nothing is held.

    Parameters
    ----------
    paths : a file or folder, or several
        A folder stands for its .txt, .text, .md and .gz files, at any depth.
    tokens : "words", "spaces" or "characters"
        Runs of letters and digits in lower case; whatever stands between spaces, as it is; or
        single letters, for scripts without spaces.
    encoding : str, optional
        By default UTF-8, UTF-16 or UTF-32, or else Latin-1 if the text looks Western.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.txt").write_text("It's a fox.\\nRun!")
    ...     list(TextFiles(folder))
    [["it's", 'a', 'fox'], ['run']]
    """

    def __init__(
        self,
        paths: Location | Iterable[Location],
        *,
        tokens: str = "words",
        encoding: str | None = None,
    ) -> None:
        several = [paths] if isinstance(paths, str | os.PathLike) else paths
        self.paths = files_in(several, prose.SUFFIXES)
        self.tokens, self.encoding = check_choice("tokens", tokens, prose.TOKENS), encoding

    def __iter__(self) -> Iterator[list[str]]:
        for path in self.paths:
            sample: list[str] = []
            for tokens in map(prose.TOKENS[self.tokens], prose.lines(path, self.encoding)):
                if tokens:
                    sample += tokens[: _SAMPLE - len(sample)]
                    yield tokens
            if prose.looks_unspaced(sample):
                warnings.warn(
                    f"{path} has no spaces between its words, so whole clauses count as one. Split "
                    "the words first, or take tokens='characters' (--tokens characters).",
                    UnbraidWarning,
                    stacklevel=2,
                )
