"""The mapping between a problem's rows and a solver's variables."""

from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.kernels.passes import MAX_BOX_COLUMNS, require_floats
from ocsvm_cli.solver import tuning
from ocsvm_cli.solver.problem import Problem
from ocsvm_cli.solver.row_order import compute_spatial_order, group_duplicate_rows


@dataclass(frozen=True, eq=False)
class Variables:
    """`groups` has the variable of each row; if it is None, `operator.indices` maps them back."""

    operator: KernelOperator
    upper_bounds: Floats
    duplicate_counts: Ints
    groups: Ints | None = None

    def distribute_alpha(self, alpha: Floats, problem: Problem) -> Floats:
        """Return α for each row of `problem`. Duplicates share theirs in proportion to weight."""
        if self.groups is None:
            return np.bincount(self.operator.indices, alpha, len(problem.rows))
        return (alpha / self.upper_bounds).take(self.groups) * problem.upper_bounds

    def collect_alpha(self, row_alpha: Floats) -> Floats:
        """Invert `distribute_alpha`, for the variables of `merge_rows`."""
        if self.groups is None:
            return row_alpha[self.operator.indices]
        return np.bincount(self.groups, row_alpha)


def merge_rows(problem: Problem) -> Variables:
    """Return a variable for each distinct row; many are put in spatial order."""
    table, counts, groups = require_floats(problem.rows), problem.duplicate_counts, None
    if counts is None:
        indices, groups = group_duplicate_rows(table)
    else:
        indices = np.arange(len(table))
    operator = KernelOperator.from_table(problem.kernel, table, indices)
    is_large = len(operator) > tuning.MAX_BASE_ROWS
    if is_large and problem.kernel.radial and table.shape[1] <= MAX_BOX_COLUMNS:
        order = compute_spatial_order(operator)
        operator = operator.select_rows(order)
        if groups is not None and len(operator) < len(table):
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(order))
            groups = ranks.take(groups)
    if groups is not None and len(operator) < len(table):
        upper_bounds = np.bincount(groups, problem.upper_bounds)
        return Variables(operator, upper_bounds, np.bincount(groups), groups)
    counts = np.ones(len(table), np.intp) if counts is None else counts.take(operator.indices)
    return Variables(operator, problem.upper_bounds.take(operator.indices), counts)


def expand_rows(problem: Problem) -> Variables:
    """Return a variable for each duplicate of each row, in the order given."""
    counts = problem.duplicate_counts
    counts = np.ones(len(problem.rows), np.intp) if counts is None else counts
    indices = np.arange(len(counts)).repeat(counts)
    operator = KernelOperator.from_table(
        problem.kernel, require_floats(problem.rows), indices, allow_float32=False
    )
    return Variables(operator, (problem.upper_bounds / counts)[indices], np.ones_like(indices))
