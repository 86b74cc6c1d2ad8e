"""A forked process has none of its parent's Polars threads, and would wait for them forever."""

import os
import threading

lazy import polars as pl

POLARS_TIMEOUT_SECONDS = 5
_checked_process_ids = {os.getpid()}


def check_polars_after_fork() -> None:
    """Raise if this process was forked after Polars started its threads, which no API reports."""
    if os.getpid() not in _checked_process_ids:
        probe = threading.Thread(target=pl.read_csv, args=[b"column\n1\n"], daemon=True)
        probe.start()
        probe.join(POLARS_TIMEOUT_SECONDS)
        if probe.is_alive():
            raise RuntimeError(
                "Polars cannot run in this process, which was forked from one that had used it. "
                "Use no data frame or file before the fork (load_model is safe), or start the "
                "workers without forking (multiprocessing's spawn; gunicorn without --preload)."
            )
        _checked_process_ids.add(os.getpid())
