"""A limit on NumPy's BLAS threads, which would compete with torch's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _get_blas_controller() -> Any:
    """Return the controller of the OpenBLAS that NumPy ships."""
    # Imported here because it sets KMP_DUPLICATE_LIB_OK in the environment.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(prefix="libscipy_openblas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run NumPy's matrix multiplications on one thread, within a block or a decorated function.

    After each multiplication, OpenBLAS's idle threads spin on the cores that torch needs next.
    """
    with _get_blas_controller().limit(limits=1):
        yield
