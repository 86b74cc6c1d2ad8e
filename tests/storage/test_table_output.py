"""Writing tables as CSV."""

import io

import numpy as np
import polars as pl

from ocsvm_cli.storage.table_output import write_csv


def test_single_rows_have_the_bytes_of_a_whole_frame():
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal(300) * 10.0 ** rng.integers(-8, 20, 300)
    numbers[:6] = 0.0, -0.0, 1e-4, 1e15, np.inf, np.nan
    texts = ["plain text", "2024-01-01T00:00", "", None, "=1+1", " @x", "-2", "a,b", 'a"b', "a\x07"]
    frame = pl.DataFrame(
        {"row": range(300), "score": numbers, "reason": ["é (1); b"] * 6 + texts * 29 + texts[:4]}
    )
    expected, actual = io.BytesIO(), io.BytesIO()
    write_csv(frame, expected, header=False)
    for row in frame.iter_slices(1):
        write_csv(row, actual, header=False)
    assert actual.getvalue() == expected.getvalue()
