import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from triagate.serving.link import Link
from triagate.serving.messages import frame


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(st.sampled_from([0, 1, 5000, 2**20 - 13, 2**20, 3 * 2**20]), max_size=5),
    st.randoms(use_true_random=False),
)
def test_messages_come_whole_however_their_bytes_arrive(sizes, random):
    messages = [bytes([number]) * size for number, size in enumerate(sizes)]
    rest = memoryview(b"".join(part for message in messages for part in frame(message)))
    link = Link(msgpack.decode)
    while rest:
        buffer = link.get_buffer(-1)
        count = min(len(buffer), len(rest), random.choice([3, 2**19, 2**22]))
        buffer[:count], rest = rest[:count], rest[count:]
        link.buffer_updated(count)
    link.connection_lost(None)

    async def received():
        found = [await link.receive() for _ in messages]
        with pytest.raises(EOFError):
            await link.receive()
        return found

    assert asyncio.run(received()) == messages
