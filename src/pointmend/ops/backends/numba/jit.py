"""Decorators that compile this library's numba kernels."""

import logging
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event

_logger = logging.getLogger(__name__)

# Functions that Python never calls need no wrapper, which shortens the first compilation.
_jit_without_wrappers = partial(
    numba.njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)


class _CompilationLogger(event.Listener):
    """A listener that logs once why the first call is slow. Loading from the cache is silent."""

    has_logged = False

    def on_start(self, compile_event: Any) -> None:
        module_name = compile_event.data["dispatcher"].py_func.__module__
        if module_name.startswith("pointmend.") and not self.has_logged:
            self.has_logged = True
            _logger.warning("Compiling kernels for this CPU; this happens once.")

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompilationLogger())


@cache
def _hash_shared_sources() -> int:
    """Hash the files that a kernel may inline code or constants from."""
    directory = Path(__file__).parent
    paths = [directory.parent / "__init__.py", *sorted(directory.glob("*.py"))]
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))


def jit_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, cache it on disk, and release the GIL while it runs.

    numba caches beside the source or, if that is read-only, in the user's cache directory.

    Args:
        function: A function that Python code calls.

    Returns:
        numba's dispatcher for it.
    """
    # numba only detects changes to the kernel's own file. The name is part of the cache key.
    function.__qualname__ += f"_{_hash_shared_sources():08x}"
    compile_function = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return compile_function(cache=True)
    except RuntimeError:  # no cache directory is writable, so each process compiles again
        return compile_function()


def jit_task(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call.

    Args:
        function: A function that may allocate and return arrays.

    Returns:
        numba's dispatcher for it.
    """
    return _jit_without_wrappers(function)


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile a function that is inlined into kernels, without reference counting.

    Args:
        function: A function that neither allocates nor returns arrays.

    Returns:
        numba's dispatcher for it.
    """
    return _jit_without_wrappers(function, forceinline=True, _nrt=False)
