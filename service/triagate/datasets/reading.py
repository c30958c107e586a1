"""Working through a data set on all cores, with only a few cases in memory."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

# Work that takes less is mostly Python, in which threads only fight for the interpreter.
_WORTH_A_THREAD_SECONDS = 5e-4
_SLOW_IN_A_ROW = 3  # fewer may be an import, or a busy machine


def in_order[Item, Outcome](
    work: Callable[[Item], Outcome], items: Iterable[Item], cores: int, slow: bool = False
) -> Iterator[Outcome]:
    """`map`, on `cores` threads once items prove to be `slow`, and at most one a core ahead."""
    rest, run = iter(items), 0
    for item in () if slow and cores > 1 else rest:
        began = time.perf_counter()
        outcome = work(item)
        run = run + 1 if time.perf_counter() - began > _WORTH_A_THREAD_SECONDS else 0
        yield outcome
        if run >= _SLOW_IN_A_ROW and cores > 1:
            break
    pending: deque[Future[Outcome]] = deque()
    with ThreadPoolExecutor(cores) as threads:
        for item in rest:
            pending.append(threads.submit(work, item))
            if len(pending) > cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
