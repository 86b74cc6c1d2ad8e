"""Kernel functions, and the compiled, threaded sums over them that fitting and scoring share."""

from ocsvm_cli.kernels.kernel import KERNEL_NAMES, Kernel
from ocsvm_cli.kernels.sums import (
    KernelExpansion,
    compute_distances,
    compute_kernel_matrix,
    compute_kernel_sums,
    compute_log_kernel_sums,
    find_nearest_centers,
)

__all__ = [
    "KERNEL_NAMES",
    "Kernel",
    "KernelExpansion",
    "compute_distances",
    "compute_kernel_matrix",
    "compute_kernel_sums",
    "compute_log_kernel_sums",
    "find_nearest_centers",
]
