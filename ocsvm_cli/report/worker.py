"""Drawing in a second process, whose start-up overlaps with the command's own work.

Importing Matplotlib and loading its fonts takes longer than drawing a run's figures.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from ocsvm_cli.parallel.threads import count_allowed_cpus
from ocsvm_cli.progress import Progress, skip_progress
lazy from ocsvm_cli.report.page import prepare_renderer, render_report
lazy from ocsvm_cli.storage.run_directory import Results

MAX_WORKER_ROWS = 100_000
"""A copy of more rows would take the worker more memory than Matplotlib takes this process."""


class ReportRenderer:
    """The `render_report` callback of a run. It collects the report's warnings."""

    def __init__(self, worker: subprocess.Popen[bytes] | None, *, enabled: bool = True) -> None:
        self._worker, self._enabled = worker, enabled
        self.warnings: list[str] = []

    def __call__(self, directory: Path, progress: Progress, computed: Results | None) -> None:
        if self._enabled:
            progress("Drawing", 0)
            self.warnings += self.call_function(render_report, directory, skip_progress, computed)

    def expect_rows(self, row_count: int) -> None:
        """Stop the worker if the results of `row_count` rows are better drawn in this process."""
        if self._worker is not None and row_count > MAX_WORKER_ROWS:
            self._worker.kill()
            self._worker = None

    def call_function[*A, R](self, function: Callable[[*A], R], *arguments: *A) -> R:
        """Return the result of `function`, from the worker if there is one. Call this once."""
        if self._worker is not None:
            reply, _ = self._worker.communicate(pickle.dumps((function, arguments)))
            with suppress(EOFError, pickle.UnpicklingError):  # the call below raises the cause
                return cast(R, pickle.loads(reply))
        return function(*arguments)


@contextmanager
def start_renderer(*, enabled: bool = True) -> Iterator[ReportRenderer]:
    """Yield the renderer of one report, which renders nothing unless `enabled`.

    It uses a worker process if there is a second core and Matplotlib is not imported yet.
    """
    if not enabled or "matplotlib" in sys.modules or count_allowed_cpus() == 1:
        yield ReportRenderer(None, enabled=enabled)
        return
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # idle BLAS threads spin at start
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
    ) as worker:
        try:
            yield ReportRenderer(worker)
        finally:
            worker.kill()


if __name__ == "__main__":
    gc.disable()  # the process is short-lived
    prepare_renderer()
    _function, _arguments = pickle.load(sys.stdin.buffer)  # raises if the parent has ended
    pickle.dump(_function(*_arguments), sys.stdout.buffer)
    sys.stdout.buffer.flush()
    os._exit(0)  # the parent is waiting, and unloading the libraries takes 0.2 s
