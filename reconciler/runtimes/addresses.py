"""Each app has two addresses of its own, so that a stale route can never lead to another app."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from reconciler.runtimes.contract import Instance
from reconciler.system.faults import PlatformFault
from reconciler.system.files import replace_file


def free_address(app: str, pair: Sequence[str], instances: Sequence[Instance]) -> str:
    """An address of the pair that no instance has, or else one whose instance has exited."""
    for holders in (instances, [instance for instance in instances if instance.state != "exited"]):
        for address in pair:
            if all(holder.address != address for holder in holders):
                return address
    raise PlatformFault(f"{app} has two instances already. One must end before another is staged.")


class AddressBook:
    """Numbers by app, in a file each: places in a subnet, or ports."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_app: dict[str, tuple[int, ...]] = {}
        self._taken: set[int] = set()

    def load(self, in_use: Iterable[tuple[str, int]]) -> None:
        """`in_use` is what instances hold now, which makes up for a file that was lost."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for file in self._folder.glob("[!.]*"):
            with suppress(ValueError):
                self._note(file.name, tuple(map(int, file.read_bytes().split())))

        for app, number in in_use:
            if number not in self._taken:
                self._record(app, (number, *self._by_app.get(app, ()))[:2])

    def pair(self, app: str, candidates: Iterable[int]) -> tuple[int, ...]:
        """The app's numbers. Those that it still lacks are the first free `candidates`."""
        held = self._by_app.get(app, ())
        if len(held) == 2:
            return held

        pair = held
        for number in candidates:
            if number not in self._taken and number not in pair:
                pair += (number,)
            if len(pair) == 2:
                break
        if len(pair) < 2:
            raise PlatformFault(
                f"No address is left for {app}: this platform has room for {len(self._by_app):,} servers, "
                "awake or not. The app starts by itself once IT has had another purged or removed."
            )
        self._record(app, pair)
        return pair

    def give_up(self, app: str, number: int) -> None:
        self._record(app, tuple(held for held in self._by_app[app] if held != number))

    def forget(self, app: str) -> None:
        (self._folder / app).unlink(missing_ok=True)
        self._taken.difference_update(self._by_app.pop(app, ()))

    def _record(self, app: str, numbers: tuple[int, ...]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        replace_file(self._folder / app, " ".join(map(str, numbers)).encode())
        self._note(app, numbers)

    def _note(self, app: str, numbers: tuple[int, ...]) -> None:
        self._taken.difference_update(self._by_app.get(app, ()))
        self._taken.update(numbers)
        self._by_app[app] = numbers
