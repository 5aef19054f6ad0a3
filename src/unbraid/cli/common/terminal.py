"""What the commands show: notes, warnings, errors and the progress of training."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from unbraid._errors import DivergenceError, InputError, LostRank, UnbraidWarning
from unbraid.cli.common import claims
from unbraid.cli.common.world import rank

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
    with warnings.catch_warnings(), claims.until_the_end():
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
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn, TimeRemainingColumn
    from rich.progress import Progress as Bar

    in_lines, remaining = bool(rank()) or not sys.stderr.isatty(), TimeRemainingColumn(compact=True)
    columns = TextColumn("{task.description:10}"), BarColumn(), TextColumn("{task.fields[text]}")
    console = Console(stderr=True, soft_wrap=True, quiet=in_lines)
    last_time, last_stage = 0.0, ""
    with Bar(*columns, remaining, console=console, transient=True, disable=in_lines) as bar:
        task = bar.add_task("starting", total=None, text="")

        def update(progress: "Progress") -> None:
            nonlocal last_time, last_stage
            step, stage, now = progress.step, progress.stage, time.monotonic()
            text = f"step {step}/{progress.total}, held-out {progress.bits:.2f} bits"
            if step < bar.tasks[0].completed or not last_stage:  # a fit has begun, or been resumed
                bar.reset(task, completed=step)
            bar.update(task, description=stage, completed=step, total=progress.total, text=text)
            if in_lines and (stage != last_stage or now - last_time > SECONDS_BETWEEN_LINES):
                is_known, last_time = bar.tasks[0].time_remaining is not None, now
                tell(stage, text + f", {remaining.render(bar.tasks[0])} left" * is_known)
            last_stage = stage

        yield update
