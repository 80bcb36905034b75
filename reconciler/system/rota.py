"""Takes turns over more things than one round can afford."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class Rota(Generic[T]):
    def __init__(self) -> None:
        self._waiting: list[T] = []

    @property
    def has_more(self) -> bool:
        """Whether some have yet to have their turn."""
        return bool(self._waiting)

    def take(self, most: int, everyone: Callable[[], Iterable[T]]) -> list[T]:
        """Those whose turn it is. Once all have had one, it begins again with everyone there is by then."""
        self._waiting = self._waiting or list(everyone())
        taken = self._waiting[-most:]
        del self._waiting[-most:]
        return taken
