"""Checking exports of the trail against themselves, and against heads that were noted earlier."""

from collections.abc import Iterable

from msgspec import DecodeError, Raw, Struct, json

from triagate.audit.chain import FORMAT, HEAD_KEY, SEAL_EVERY, Head, stored
from triagate.audit.export import entry_line, export
from triagate.errors import BadRequest, TriagateError
from triagate.store import Store


class Tampered(TriagateError):
    code = "trail_broken"


class _Line(Struct, forbid_unknown_fields=True):
    format: int = 0
    after: str = ""
    number: int = 0
    hash: str = ""
    event: Raw = Raw()
    head: str = ""


_decode = json.Decoder(_Line).decode


class Verifier:
    """Takes the lines of one export, or of several that follow on. Raises Tampered."""

    def __init__(self, noted: Iterable[Head] = ()) -> None:
        self._noted = {head for head in noted if head != Head()}
        self._numbers = {head.number for head in self._noted}
        self._start: Head | None = None
        self._head = Head()
        self._open = False  # between a header and its last line

    def take(self, text: bytes) -> None:
        try:
            line = _decode(text)
            if line.after and not self._open and not line.event:
                self._begin(line)
            elif line.head and self._open and not line.event:
                self._end(Head.parse(line.head))
            elif line.event and self._open:
                self._extend(line, text)
            else:
                raise Tampered(f"A line after entry {self._head.number:,} is out of place.")
        except DecodeError, BadRequest, RecursionError, UnicodeError:
            raise Tampered(f"The line after entry {self._head.number:,} is damaged.") from None

    async def take_store(self, store: Store) -> None:
        """What is sealed so far. It writes nothing."""
        _, end = await stored(store, HEAD_KEY)
        if not end.number and await store.events(None, 1):
            raise Tampered("The log has no seal: its head was removed, or it is moments old.")
        async for part in export(store, Head(), end):
            for line in part.splitlines():
                self.take(line)

    def finish(self) -> tuple[Head, Head]:
        """The heads between which the trail is intact."""
        if self._open or self._start is None:
            raise Tampered(f"The export is cut short after entry {self._head.number:,}.")
        if self._noted:
            raise Tampered(
                f"The trail ends at entry {self._head.number:,}, and a head was noted at entry "
                f"{max(self._noted).number:,}: its end was cut off, or this is an older copy."
            )
        return self._start, self._head

    def _begin(self, line: _Line) -> None:
        after = Head.parse(line.after)
        if line.format != FORMAT:
            raise Tampered(f"This export has format {line.format}, and not {FORMAT}.")
        if self._start is None:
            if after != Head() and after not in self._noted:
                raise Tampered(
                    f"This export begins after entry {after.number:,}. Give the exports before it "
                    "too, or the head that they ended on."
                )
            if any(head.number < after.number for head in self._noted):
                raise Tampered("A noted head is older than this export. Give the earlier ones too.")
            self._start = self._head = after
            self._compare()
        elif after != self._head:
            raise Tampered(f"The export after entry {self._head.number:,} does not follow on.")
        self._open = True

    def _extend(self, line: _Line, text: bytes) -> None:
        self._head = head = self._head.after(event := bytes(line.event))
        if line.number != head.number:
            raise Tampered(
                f"Entry {line.number:,} stands where entry {head.number:,} belongs: entries were "
                "dropped, inserted or reordered."
            )
        if line.hash != head.hash and head.number % SEAL_EVERY == 0:
            raise _changed(head.number)
        # Byte for byte, since of two `event` keys another reader might take the first.
        if text.rstrip(b"\r\n") != entry_line(head, event).rstrip(b"\n"):
            raise Tampered(f"Entry {head.number:,} was changed.")
        self._compare()

    def _end(self, sealed: Head) -> None:
        if sealed.number != self._head.number:
            raise Tampered(
                f"{sealed.number:,} entries were sealed, and {self._head.number:,} are there."
            )
        if sealed != self._head:
            raise _changed(sealed.number)
        self._open = False

    def _compare(self) -> None:
        if self._head.number in self._numbers:
            self._noted.discard(self._head)
            if any(head.number == self._head.number for head in self._noted):
                raise Tampered(
                    f"Entry {self._head.number:,} does not have the hash that was noted: the trail "
                    "was rewritten at or before it."
                )


def _changed(number: int) -> Tampered:
    first = max(number - 1, 0) // SEAL_EVERY * SEAL_EVERY + 1
    return Tampered(f"An entry from {first:,} to {number:,} was changed, dropped, added or moved.")
