"""Progress on the terminal. It goes to standard error, which leaves the output for results."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import track

from triagate.build.progress import Progress


class TerminalProgress(Progress):
    def __init__(self, quiet_output: bool) -> None:
        self._bars = Console(stderr=True)
        self._text = self._bars if quiet_output else Console()

    def say(self, text: str) -> None:
        self._text.out(text, highlight=False)

    def track[Item](self, items: Sequence[Item], title: str) -> Iterable[Item]:
        return track(items, f"{title:<15}", console=self._bars)
