"""Tuning of glibc's allocator for training and evaluation on a CPU.

By default glibc returns each large freed block to the operating system, and a step then spends
much of its time on page faults for the same memory. With another C library, nothing here has an
effect.
"""

import ctypes
import platform

from pytorch_lightning import Callback, Trainer

# Parameters of mallopt(3).
_M_MXFAST = 1
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4

_MEBIBYTE = 1 << 20
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    """Make the whole process keep freed memory for reuse, until ``return_freed_memory``."""
    if _HAS_GLIBC:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
        libc.mallopt(_M_MXFAST, 0)  # fastbin blocks would keep large free blocks from merging


def return_freed_memory() -> None:
    """Release freed memory, and set the limits that glibc reaches by itself with large arrays."""
    if _HAS_GLIBC:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 65536)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MEBIBYTE)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * _MEBIBYTE)
        libc.mallopt(_M_MXFAST, 128)
        libc.malloc_trim(0)


class KeepFreedMemory(Callback):
    """Makes the whole process keep freed memory from a Trainer's start until it ends or fails.

    It has no effect unless the Trainer runs on the CPU.
    """

    def setup(self, trainer: Trainer, *_: object, **__: object) -> None:
        if trainer.strategy.root_device.type == "cpu":
            keep_freed_memory()

    def teardown(self, trainer: Trainer, *_: object, **__: object) -> None:
        if trainer.strategy.root_device.type == "cpu":
            return_freed_memory()

    def on_exception(self, trainer: Trainer, *_: object) -> None:
        self.teardown(trainer)
