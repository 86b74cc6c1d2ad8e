"""Migrations of stored documents, from each released format version to the next."""

from collections.abc import Callable, Sequence

from ocsvm_cli.storage.migrations.document import Document
from ocsvm_cli.storage.migrations.format1_pipeline import migrate_format1_pipeline
from ocsvm_cli.storage.migrations.format2_schema import migrate_format2_schema
from ocsvm_cli.storage.migrations.format2_walk import migrate_format2_walk

MIGRATIONS: dict[int, Sequence[Callable[[Document], Document]]] = {
    1: [migrate_format1_pipeline],
    2: [migrate_format2_schema, migrate_format2_walk],
}
"""The steps from each format version to the next."""
FORMAT_VERSION = max(MIGRATIONS) + 1


def migrate_pipeline(pipeline: Document, format_version: int) -> Document:
    """Return the `pipeline` entry of a model file of `format_version` in the current format."""
    for version in range(format_version, FORMAT_VERSION):
        for migrate in MIGRATIONS[version]:
            pipeline = migrate(pipeline)
    return pipeline
