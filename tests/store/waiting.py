import asyncio


async def until(condition):
    """`condition` may be a coroutine function."""
    async with asyncio.timeout(90):
        while not (await met if asyncio.iscoroutine(met := condition()) else met):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
