"""The trail as lines of JSON: a header, an entry for each event, and the head that they lead to.

Where the store has sealed a hash, that one is written and not the one just worked out. So the
export of a store that was tampered with fails `verify`, as the store itself does.
"""

from collections.abc import AsyncIterator

from msgspec import json

from triagate.audit.chain import FORMAT, SEAL_EVERY, Head, seal_key, stored
from triagate.audit.trail import Trail
from triagate.errors import BadRequest
from triagate.store import Store


def entry_line(head: Head, event: bytes) -> bytes:
    return b'{"number":%d,"hash":"%s","event":%s}\n' % (head.number, head.hash.encode(), event)


async def begin_export(trail: Trail, actor: str, start: Head) -> AsyncIterator[bytes]:
    """Everything up to now, with the entry that records this export."""
    await trail.note(actor, "trail.exported", after=start.number)
    if (end := await trail.head()).number < start.number:
        raise BadRequest("`after` lies past the end of this trail.")
    return export(trail.store, start, end)


async def export(store: Store, head: Head, end: Head) -> AsyncIterator[bytes]:
    """Some whole lines at a time."""
    cursor = str(head.number)
    yield json.encode({"format": FORMAT, "after": str(head)}) + b"\n"
    while head.number < end.number:
        wanted = min(SEAL_EVERY - head.number % SEAL_EVERY, end.number - head.number)
        if not (page := await store.events(cursor, wanted)):
            break
        lines = []
        for _, text in page:
            head = head.after(event := text.encode())
            if head.number % SEAL_EVERY == 0:
                head = Head(head.number, (await stored(store, seal_key(head.number)))[1].hash)
            lines.append(entry_line(head, event))
        cursor = page[-1][0]
        yield b"".join(lines)
    yield json.encode({"head": str(end)}) + b"\n"
