"""Keeps a power cut from leaving a release of empty files, without making a deploy wait for the disk.

The disk is flushed a while after each build. What was made after the last flush, and before the
machine last started, is not trusted.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FLUSH_AFTER_SECONDS = 30
_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Period(NamedTuple):
    start: float
    end: float

    def includes(self, path: Path | str) -> bool:
        """Whether it was made then."""
        try:
            return self.start <= os.stat(path).st_mtime < self.end  # noqa: PTH116
        except FileNotFoundError:
            return False


class Flushes:
    def __init__(self, marker: Path) -> None:
        self._marker = marker
        self._timer: threading.Timer | None = None
        self.doubtful: Period | None = None
        """When that was, for as long as something that was made then may be left."""

    def open(self) -> None:
        booted = time.time() - time.clock_gettime(_SINCE_BOOT)
        if not self._marker.exists():
            self._marker.touch()
        flushed = self._marker.stat().st_mtime
        self.doubtful = Period(flushed, booted) if flushed < booted else None

    def end_doubt(self) -> None:
        self.doubtful = None
        self.schedule()

    def schedule(self) -> None:
        if self._timer is None:
            self._timer = threading.Timer(FLUSH_AFTER_SECONDS, self._flush)
            self._timer.daemon = True
            self._timer.start()

    def cancel(self) -> None:
        if timer := self._timer:
            timer.cancel()

    def _flush(self) -> None:
        self._timer = None
        if self.doubtful:
            # The marker stays, so that the next start has the same doubts if this one is cut short.
            return

        began = time.time()
        os.sync()
        with suppress(FileNotFoundError):
            os.utime(self._marker, (began, began))
