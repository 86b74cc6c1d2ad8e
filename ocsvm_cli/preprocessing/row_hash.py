"""Recognizing a row by its content."""

import numpy as np
from numpy.typing import NDArray

from ocsvm_cli.arrays import Floats, Ints

RowHashes = NDArray[np.uint64]
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(rows: Floats) -> RowHashes:
    """Return a 64-bit hash of each row. Model files store these: never change the formula."""
    values = np.add(rows, 0.0, order="C")  # adding zero makes −0 and 0 one value
    values[np.isnan(values)] = np.nan  # NaN has many bit patterns
    bits = values.view(np.uint64)
    bits += np.arange(1, rows.shape[1] + 1, dtype=np.uint64) * HASH_MULTIPLIER
    for shift in (32, 29):
        bits ^= bits >> np.uint64(shift)
        bits *= HASH_MULTIPLIER
    bits ^= bits >> np.uint64(32)
    return np.asarray(np.einsum("ij->i", bits))


def find_hashes[T: np.unsignedinteger](hashes: NDArray[T], sorted_hashes: NDArray[T]) -> Ints:
    """Return the index of each of `hashes` in `sorted_hashes`, or −1."""
    if not len(sorted_hashes):
        return np.full(len(hashes), -1)
    indices = np.minimum(sorted_hashes.searchsorted(hashes), len(sorted_hashes) - 1)
    return np.where(sorted_hashes[indices] == hashes, indices, -1)
