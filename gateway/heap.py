"""Tunes Python's garbage collector and glibc's allocator, whose defaults suit a small program."""

import ctypes
import gc
import linecache
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_ARENA_MAX = -8
TRIM_SECONDS = 10
OBJECTS_BETWEEN_EARLY_COLLECTIONS = 20_000

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_usual_threshold = gc.get_threshold()


def expect_growth() -> None:
    """Collect rarely during start-up, which makes little garbage and would spend 10% looking for it."""
    gc.set_threshold(OBJECTS_BETWEEN_EARLY_COLLECTIONS)


@contextmanager
def keeping_everything() -> Iterator[None]:
    """For a block whose objects live on, such as one that reads every app. No collection visits them."""
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def settle() -> None:
    """End start-up: freeze its objects, which live for good, so that collections skip them."""
    # Pydantic has read much of our source, for the fields' docstrings.
    linecache.clearcache()
    gc.collect()
    gc.freeze()
    gc.set_threshold(*_usual_threshold)


def share_between_threads() -> None:
    """Use one heap for all threads. By default glibc keeps one for each, at its largest size."""
    if _glibc:
        _glibc.mallopt(M_ARENA_MAX, 1)


def trim() -> None:
    """Return freed memory to the operating system."""
    if _glibc:
        _glibc.malloc_trim(0)
