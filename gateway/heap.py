"""Tunes Python's garbage collector and glibc's allocator, whose defaults suit a small program."""

import ctypes
import gc
import platform

M_ARENA_MAX = -8
TRIM_SECONDS = 10
OBJECTS_BETWEEN_EARLY_COLLECTIONS = 20_000

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_usual_threshold = gc.get_threshold()


def expect_growth() -> None:
    """A start makes much that lasts and little garbage, and would spend a tenth of its time looking."""
    gc.set_threshold(OBJECTS_BETWEEN_EARLY_COLLECTIONS)


def settle() -> None:
    """What the start made lives for good, and the collector's pauses need not walk it."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(*_usual_threshold)


def share_between_threads() -> None:
    """Left alone, glibc keeps a heap for each thread, and each at the largest that it has ever been."""
    if _glibc:
        _glibc.mallopt(M_ARENA_MAX, 1)


def trim() -> None:
    """Give back what a burst of work has freed."""
    if _glibc:
        _glibc.malloc_trim(0)
