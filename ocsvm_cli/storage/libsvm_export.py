"""Exporting a model in LIBSVM's text format."""

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.errors import InputError
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.pipeline import Pipeline
from ocsvm_cli.preprocessing.imputation import find_complete_rows
from ocsvm_cli.tables.table import Table

KERNEL_TYPES = {"rbf": "rbf", "linear": "linear", "poly": "polynomial", "sigmoid": "sigmoid"}


def format_libsvm_model(pipeline: Pipeline) -> str:
    """Its decision values are our margins, on rows that have been through our preprocessing."""
    if pipeline.entities:
        raise InputError("A LIBSVM file holds one model, and this file has one for each entity.")
    *others, svm = pipeline.member.model.svms
    kernel = svm.kernel
    if others or kernel.name not in KERNEL_TYPES:
        lacking = "local models" if others else f"{kernel.name} kernel"
        raise InputError(f"LIBSVM has no {lacking}, so this model cannot be exported.")
    header = [
        "svm_type one_class",
        f"kernel_type {KERNEL_TYPES[kernel.name]}",
        f"degree {kernel.degree}",
        f"gamma {kernel.gamma!r}",
        f"coef0 {kernel.coef0!r}",
        "nr_class 2",
        f"total_sv {len(svm.alpha)}",
        f"rho {svm.certificate.rho!r}",
        "SV",
    ]
    return "\n".join(header) + "\n" + _format_lines(svm.alpha, svm.support_points)


def format_libsvm_rows(pipeline: Pipeline, table: Table) -> str:
    """A table's features after our preprocessing, a line for each row that has them all."""
    rows = pipeline.member.model.imputer.fill_optional(
        compute_feature_rows(table, pipeline.feature_specs)
    )
    rows = pipeline.member.model.svms[0].transform.apply(rows[find_complete_rows(rows)])
    return _format_lines(np.ones(len(rows), int), rows)


def _format_lines(labels: np.ndarray, rows: Floats) -> str:
    """Every digit is kept, and indices start at 1."""
    return "".join(
        f"{label!r} {' '.join(f'{index}:{value!r}' for index, value in enumerate(row, start=1))}\n"
        for label, row in zip(labels.tolist(), rows.tolist(), strict=True)
    )
