"""Ending a stream in an orderly way."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextmanager
def defer_stop_signals() -> Iterator[list[int]]:
    """Yield a list that gets the number of a SIGINT or SIGTERM. A second one acts at once."""
    received, previous = list[int](), {number: signal.getsignal(number) for number in STOP_SIGNALS}

    def record_signal(number: int, _frame: object) -> None:
        received.append(number)
        signal.signal(number, previous[signal.Signals(number)])

    for number in STOP_SIGNALS:
        signal.signal(number, record_signal)
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
