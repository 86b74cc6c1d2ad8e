import threading

import pytest

from ocsvm_cli.parallel.prefetch import prefetch_items
from ocsvm_cli.parallel.threads import run_tasks


def test_prefetch_items_computes_next_item_before_it_is_requested_and_raises_in_order():
    has_started = threading.Event()

    def generate_items():
        yield 0
        has_started.set()
        yield 1
        raise ValueError("third item")

    items = prefetch_items(generate_items())
    assert next(items) == 0
    assert has_started.wait(10)
    assert next(items) == 1
    with pytest.raises(ValueError, match="third item"):
        next(items)


def test_prefetch_items_close_interrupts_the_pending_item():
    has_stopped = threading.Event()

    def generate_items():
        yield 0
        try:
            while True:
                run_tasks(abs, [1])
        finally:
            has_stopped.set()

    items = prefetch_items(generate_items())
    next(items)
    items.close()
    assert has_stopped.is_set()
