"""A mapping whose copies share what they have not changed, so that a commit costs the same at any size."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from typing import Any, Self, TypeVar, overload

K = TypeVar("K")
V = TypeVar("V")
T = TypeVar("T")

MOST_CHANGES = 256
"""Beyond this, a copy starts afresh from all entries."""


class Layered(Mapping[K, V]):
    """No value is None."""

    def __init__(self) -> None:
        self._shared: dict[K, V] = {}
        self._changes: dict[K, V | None] = {}

    def copy(self) -> Self:
        other = type(self)()
        if len(self._changes) > MOST_CHANGES:
            other._shared = self._merged()
        else:
            other._shared, other._changes = self._shared, self._changes.copy()
        return other

    def put(self, key: K, value: V | None) -> None:
        """Anything empty removes the key."""
        if value:
            self._changes[key] = value
        elif key in self._shared:
            self._changes[key] = None
        else:
            self._changes.pop(key, None)

    @overload
    def get(self, key: K, /) -> V | None: ...

    @overload
    def get(self, key: K, default: V | T, /) -> V | T: ...

    def get(self, key: K, default: object = None, /) -> object:
        value = self._changes.get(key, self)
        found = self._shared.get(key) if value is self else value
        return default if found is None else found

    def __getitem__(self, key: K) -> V:
        value = self.get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def __iter__(self) -> Iterator[K]:
        return iter(self._merged())

    def __len__(self) -> int:
        return len(self._merged())

    def items(self) -> ItemsView[K, V]:
        return self._merged().items()

    def values(self) -> ValuesView[V]:
        return self._merged().values()

    def _merged(self) -> dict[K, V]:
        if not self._changes:
            return self._shared

        merged: dict[K, Any] = self._shared | self._changes
        for key, value in self._changes.items():
            if value is None:
                del merged[key]
        return merged
