"""The exact solver's variables: distinct rows, in an order that their content alone decides."""

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels.operator import KernelOperator, create_operator
from ocsvm_cli.kernels.passes import MAX_BOX_COLUMNS, require_floats
from ocsvm_cli.parallel.threads import run_tasks, split_range
from ocsvm_cli.solver.initialization import MAX_BASE_ROWS
from ocsvm_cli.solver.problem import Problem
lazy from ocsvm_cli.solver.compiled import ordering

HASH_TASK_ENTRIES = 2**18
MIN_LEAF_SIZE, MAX_TREE_DEPTH = 4, 48
"""Leaves grow with the squared column count, since a k-d tree then separates less."""
NARROW_LEAF_SIZE, MIN_NARROW_SPREAD = 16, 1.5
"""Past this mean squared norm of the scaled rows, small leaves give panels tight bounding boxes."""


def merge_rows(problem: Problem) -> tuple[KernelOperator, Ints]:
    """Return the operator on the distinct rows, and the variable of each row of `problem`."""
    table = require_floats(problem.rows)
    if problem.duplicate_counts is None:
        indices, groups = group_duplicate_rows(table)
    else:
        indices = groups = np.arange(len(table))
    operator = create_operator(problem.kernel, table, indices)
    if (
        len(indices) <= MAX_BASE_ROWS
        or not problem.kernel.radial
        or table.shape[1] > MAX_BOX_COLUMNS
    ):
        return operator, groups
    order, ranks = compute_spatial_order(operator), np.empty_like(indices)
    ranks[order] = np.arange(len(order))
    return operator.select_rows(order), ranks.take(groups)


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
    leaf_size = max(MIN_LEAF_SIZE, rows.shape[1] ** 2)
    if np.vdot(rows, rows) > MIN_NARROW_SPREAD * len(rows):
        leaf_size = min(leaf_size, NARROW_LEAF_SIZE)
    moments, stack = np.empty((2, rows.shape[1])), np.empty(MAX_TREE_DEPTH, np.intp)
    ordering.sort_by_kd_tree(rows, order, leaf_size, np.empty_like(order), moments, stack)
    return order
