"""How `build` tells of its work."""

from collections.abc import Iterable, Sequence


class Progress:
    """Silent. The command line has a subclass that prints."""

    def say(self, text: str) -> None:
        pass

    def track[Item](self, items: Sequence[Item], title: str) -> Iterable[Item]:
        return items
