"""Compiling with Numba, and keeping the result on disk."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit

inner = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def entry_point(signature: str) -> Callable[[Callable[..., Any]], Any]:
    """Compiles at once, or loads from the cache. The function releases the GIL."""

    def compile_now(function: Callable[..., Any]) -> Any:
        # Numba notices edits to the function's file only, but the modules here are compiled in too,
        # and code for an older layout would write out of bounds. The name is in the cache's key.
        sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
        function.__qualname__ += f"_{zlib.crc32(sources):08x}"
        compiled = njit(error_model="numpy", nogil=True)(function)
        with suppress(RuntimeError):  # no folder is writable: compile on every first use
            compiled.enable_caching()
        compiled.compile(signature)
        compiled.disable_compile()
        return compiled

    return compile_now
