"""The exact solver's variables: distinct rows, in an order that their content alone decides."""

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.parallel.threads import run_tasks, split_range
from ocsvm_cli.solver import tuning
lazy from ocsvm_cli.solver.compiled import ordering

HASH_TASK_ENTRIES = 2**18


def group_duplicate_rows(rows: Floats) -> tuple[Ints, Ints]:
    """Return one index for each distinct row, in hash order, and the group of each row."""
    index_bits, keys = len(rows).bit_length(), np.empty(len(rows), np.uint64)

    def hash_span(span: slice) -> None:
        ordering.write_sort_keys(rows.view(np.uint64), span.start, span.stop, index_bits, keys)

    run_tasks(hash_span, split_range(len(rows), 1 + HASH_TASK_ENTRIES // rows.shape[1]))
    keys.sort()  # faster than an argsort of the hashes
    representatives, groups = np.empty(len(rows), np.intp), np.empty(len(rows), np.intp)
    group_count = ordering.group_equal_rows(rows, keys, index_bits, representatives, groups)
    return representatives[:group_count], groups


def compute_spatial_order(operator: KernelOperator) -> Ints:
    """Return a k-d tree order, in which every k-th row is a stratified sample."""
    rows, order = operator.gather_fast_rows(), np.arange(len(operator))
    leaf_size = max(tuning.MIN_LEAF_SIZE, rows.shape[1] ** 2)
    is_narrow = np.vdot(rows, rows) > tuning.MIN_NARROW_SPREAD * len(rows)
    ordering.sort_by_kd_tree(
        rows,
        order,
        min(leaf_size, tuning.NARROW_LEAF_SIZE) if is_narrow else leaf_size,
        np.empty_like(order),
        np.empty((2, rows.shape[1])),
        np.empty(tuning.MAX_TREE_DEPTH, np.intp),
    )
    return order
