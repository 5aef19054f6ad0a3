"""What the commands show: notes, warnings, errors and the progress of training."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from unbraid._errors import DivergenceError, InputError, LostRank, UnbraidWarning
from unbraid.cli.world import rank

if TYPE_CHECKING:
    from unbraid.training import Progress

SECONDS_BETWEEN_LINES = 5.0


def tell(kind: str, message: object) -> None:
    """On standard error, and with no control codes that a file's text may have brought along."""
    if kind != "error" and rank():  # the first speaks for all
        return
    print(f"{kind}: {_harmless(str(message))}", file=sys.stderr, flush=True)


def show(text: str) -> None:
    """On standard output, whatever characters that can take."""
    if rank():
        return
    encoding = sys.stdout.encoding or "utf-8"
    print(_harmless(text).encode(encoding, "replace").decode(encoding))


def _harmless(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show warnings as single lines, and end on the user's errors without a traceback."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", UnbraidWarning)
        warnings.showwarning = lambda message, *_, **__: tell("warning", message)
        try:
            yield
        except (InputError, DivergenceError, LostRank) as error:
            tell("error", error)
            raise typer.Exit(1) from None
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            tell(
                "error", f"{place}{error.strerror or error}. Check the path, its rights and space."
            )
            raise typer.Exit(1) from None
        except MemoryError:
            tell("error", "Out of memory. Use fewer rows, fewer channels or a shorter window.")
            raise typer.Exit(1) from None


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Collect unbraid's warnings for the report, and still show them as they come."""
    messages: list[str] = []
    show = warnings.showwarning

    def record(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if issubclass(category, UnbraidWarning):
            messages.append(str(message))
        show(message, category, *rest, **named)

    with warnings.catch_warnings():
        warnings.showwarning = record
        yield messages


@contextmanager
def progress_display() -> Iterator[Callable[["Progress"], None]]:
    """A bar on a terminal; elsewhere a line for each stage and every few seconds."""
    describe = _Describer()
    if rank() or not sys.stderr.isatty():
        last_time, last_stage = 0.0, ""

        def print_line(progress: "Progress") -> None:
            nonlocal last_time, last_stage
            text, now = describe(progress), time.monotonic()
            if progress.stage != last_stage or now - last_time > SECONDS_BETWEEN_LINES:
                last_time, last_stage = now, progress.stage
                tell(progress.stage, text)

        yield print_line
        return

    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as Bar

    columns = TextColumn("{task.description:10}"), BarColumn(), TextColumn("{task.fields[text]}")
    with Bar(*columns, console=Console(stderr=True, soft_wrap=True), transient=True) as bar:
        task = bar.add_task("starting", total=None, text="")
        yield lambda progress: bar.update(
            task,
            description=progress.stage,
            completed=progress.step,
            total=progress.total,
            text=describe(progress),
        )


class _Describer:
    """Words for a Progress, with the time left at the pace since the first."""

    def __init__(self) -> None:
        self._start: tuple[float, int] | None = None
        self._step = 0

    def __call__(self, progress: "Progress") -> str:
        now = time.monotonic()
        if progress.step < self._step:  # another fit has begun
            self._start = None
        self._step = progress.step
        since, first = self._start = self._start or (now, progress.step)
        text = f"step {progress.step}/{progress.total}, held-out {progress.bits:.2f} bits"
        if progress.step == first:
            return text
        seconds = round((progress.total - progress.step) * (now - since) / (progress.step - first))
        return f"{text}, {seconds // 60}:{seconds % 60:02} left"
