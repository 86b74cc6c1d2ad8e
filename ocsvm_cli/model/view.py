"""A view is one way to look at a row, with its own score. A model adds up several."""

from typing import Protocol

import numpy as np

from ocsvm_cli.arrays import Floats

TAIL_QUANTILES = 0.5, 0.9, 0.99
FAR_TAIL_WEIGHT = 0.3


class View[Input](Protocol):
    """A fitted view of the rows of a table, or of the windows of a series."""

    def compute_scores(self, inputs: Input, /) -> Floats:
        """Return scores with the rows along the last axis. Higher is more anomalous."""


def measure_upper_tail(scores: Floats) -> tuple[Floats, Floats]:
    """Return the median and the tail width of out-of-sample `scores`, along their last axis.

    (score − median) / width is comparable between views: about 1.2 at the 99th percentile. NaN
    is skipped. The width is 0 for equal scores, and both are NaN if there are none.
    """
    ordered = np.sort(scores, axis=-1)
    last_indices = np.maximum(np.count_nonzero(~np.isnan(scores), axis=-1, keepdims=True) - 1, 0)
    indices = np.rint(last_indices * np.array(TAIL_QUANTILES)).astype(np.intp)
    median, near, far = np.moveaxis(np.take_along_axis(ordered, indices, axis=-1), -1, 0)
    return median, near - median + FAR_TAIL_WEIGHT * (far - median)
