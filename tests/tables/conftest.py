"""Fixtures that write a small file and read it back."""

import pytest

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.tables.loading import read_table
from ocsvm_cli.tables.schema import Schema


@pytest.fixture
def write_file(tmp_path):
    def write_bytes(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_bytes


@pytest.fixture
def read_content(write_file):
    """Reads a file with this content; `training` is the table that a model was fitted on."""

    def read_file(content, name="data.csv", *, expect=None, training=None, **keys):
        config, schema = DataConfig(**keys), expect and Schema(expected_columns=expect)
        if training is not None:
            config = config.merge_inferred_options(training.inferred_options)
            schema = training.schema.require_columns(expect or training.columns)
        return read_table([write_file(content, name)], config, schema)

    return read_file
