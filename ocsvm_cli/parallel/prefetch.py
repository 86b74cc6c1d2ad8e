"""Overlapping the stages of a pipeline of iterators."""

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ocsvm_cli.parallel.threads import interrupt_on_event


def start_call[Result](
    executor: ThreadPoolExecutor, function: Callable[..., Result], *arguments: object
) -> Callable[[], Result]:
    """Call `function` in a thread of `executor`. Return a function that waits for the result."""
    try:
        return executor.submit(function, *arguments).result
    except RuntimeError:  # once the main thread has ended, an executor takes no more work
        return partial(function, *arguments)


def prefetch_items[Item](items: Iterator[Item]) -> Generator[Item]:
    """Yield `items`, which are not None. A thread computes the next while the caller has one."""
    item, is_closed = next(items, None), threading.Event()

    def compute_next() -> Item | None:
        with interrupt_on_event(is_closed):
            return next(items, None)

    with ThreadPoolExecutor(1) as executor:
        try:
            while item is not None:
                pending = executor.submit(compute_next)
                yield item
                item = pending.result()
        finally:
            is_closed.set()
