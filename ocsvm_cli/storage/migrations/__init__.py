"""Migrations of stored documents, from each released format version to the next."""

lazy from ocsvm_cli.pipeline import Pipeline
lazy from ocsvm_cli.storage.documents import Document, decode_document
lazy from ocsvm_cli.storage.migrations import format1, format2

FORMAT_VERSION = 3


def restore_pipeline(document: Document, format_version: int) -> Pipeline:
    """Return the pipeline of the entry `pipeline` in a model file of `format_version`."""
    if format_version <= 1:
        document = format1.migrate_pipeline(document)
    if format_version <= 2:
        document = format2.migrate_pipeline(document)
    return decode_document(Pipeline, document)
