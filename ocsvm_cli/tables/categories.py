"""Categories as numeric columns: each level is coded by a hash of its text."""

import hashlib
import re
import unicodedata

import numpy as np
lazy import polars as pl

from ocsvm_cli.arrays import Floats
lazy from ocsvm_cli.readers.raw_table import RawTable, map_cells

type Levels = dict[float, str]
"""The text of each code."""

CODE_BYTES = 6
"""A 48-bit code is exact in float64."""


def encode_categories(raw: RawTable, name: str) -> tuple[Floats, Levels]:
    """Return a code for each row of a column (NaN if missing), and the text of each code.

    A code depends on the text alone, so files agree without a shared vocabulary. `7`, `007` and
    `7.0` are one level. Model files store codes, so the formula must never change.
    """
    levels: Levels = {}

    def encode_cell(cell: str) -> float:
        text = unicodedata.normalize("NFKC", " ".join(cell.split()))
        if text.lower() in raw.markers and text.lower() != "none":
            return np.nan
        integer = re.fullmatch(r"0*([0-9]+)(?:\.0+)?", text)
        text = integer[1] if integer else text.removesuffix(".").strip()
        digest = hashlib.blake2b(text.casefold().encode(), digest_size=CODE_BYTES).digest()
        levels.setdefault(code := float(int.from_bytes(digest)), text)
        return code

    return map_cells(raw.columns[name], encode_cell, pl.Float64).to_numpy(writable=True), levels
