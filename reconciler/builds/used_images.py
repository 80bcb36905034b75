"""Which images the stored releases run on, without reading every app's releases each time."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from reconciler.builds.store import Store, StoredServer


class UsedImages:
    def __init__(self, app_ids: Callable[[], Iterable[str]], store: Callable[[str], Store]) -> None:
        self._app_ids = app_ids
        self._store = store
        self._by_app: dict[str, tuple[str, ...]] = {}
        self._changing: set[str] = set()
        self._stale: set[str] = set()
        self._has_listed_apps = False
        self._reading = threading.Lock()

    @contextmanager
    def changing(self, app_id: str) -> Iterator[None]:
        self._changing.add(app_id)
        try:
            yield
        finally:
            # In this order, so that a reader in another thread finds it in one or the other.
            self._stale.add(app_id)
            self._changing.discard(app_id)

    def all(self) -> frozenset[str]:
        """It blocks. The first call reads every store, and later ones only those that have changed."""
        with self._reading:
            if not self._has_listed_apps:
                self._stale.update(self._app_ids())
                self._has_listed_apps = True

            for app_id in self._changing.copy() | self._stale.copy():
                self._read(app_id)
            return frozenset().union(*self._by_app.values())

    def _read(self, app_id: str) -> None:
        self._stale.discard(app_id)
        try:
            records = self._store(app_id).records()
        except OSError:
            self._stale.add(app_id)
            raise

        if images := {sys.intern(each.image) for each in records if isinstance(each, StoredServer)}:
            self._by_app[app_id] = tuple(images)
        else:
            self._by_app.pop(app_id, None)
