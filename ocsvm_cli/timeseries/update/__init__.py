"""Merging a new file into the state of a time series."""

from enum import Flag, auto

from ocsvm_cli.arrays import Floats

type FeatureRows = tuple[Floats, dict[str, Floats]]
"""A feature matrix and, by the name of each return, the raw price that a row's starts from."""


class MergeMode(Flag):
    """How a file's rows relate to those that a model knows."""

    FILE = 0
    """A known timestamp is a correction, and another recording is scored on its own."""
    APPEND = auto()
    """As in a stream, a row that repeats the last timestamp is a new row."""
    UPDATE = auto()
    """The caller keeps the new state, so another recording of a sensor is refused."""
