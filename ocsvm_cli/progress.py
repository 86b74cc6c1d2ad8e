"""The callback through which long computations report their progress."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the name of the task, and the fraction of it that is done."""


def skip_progress(task: str, fraction: float) -> None:
    """The callback that reports nothing."""
