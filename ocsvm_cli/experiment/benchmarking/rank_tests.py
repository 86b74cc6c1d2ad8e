"""Rank tests of several detectors over several data sets.

The procedure is from Demšar, "Statistical Comparisons of Classifiers over Multiple Data Sets",
JMLR 7 (2006): a Friedman test, then pairwise tests corrected for their number.
"""

import itertools
import math

import numpy as np
lazy from scipy import stats

from ocsvm_cli.arrays import Floats

TIE_DECIMALS = 10
"""Values that agree to this many decimals tie, so that rounding errors decide no rank."""


def rank_detectors(values: Floats) -> Floats:
    """Rank each row of `values` (data sets, detectors): 1 is the highest, and ties are averaged."""
    return np.asarray(stats.rankdata(-values.round(TIE_DECIMALS), axis=1), dtype=float)


def run_friedman_test(values: Floats, significance: float) -> dict[str, float]:
    """Test whether all columns of `values` (data sets, detectors) have the same expected rank.

    `chi_square` is corrected for ties, as in SciPy and R; the uncorrected one is Demšar's. Two
    mean ranks differ significantly if they are more than Nemenyi's `critical_difference` apart.
    """
    n, k = values.shape
    deviations = rank_detectors(values) - (k + 1) / 2
    between_squares = float(np.square(deviations.sum(axis=0)).sum())
    total_squares = float(np.square(deviations).sum())
    chi_square = (k - 1) * between_squares / total_squares if total_squares else 0.0
    uncorrected = 12 * between_squares / (n * k * (k + 1))
    residual = n * (k - 1) - uncorrected
    f_statistic = (n - 1) * uncorrected / residual if residual > 0 else math.inf
    quantile = stats.studentized_range.isf(significance, k, np.inf)
    return {
        "n_datasets": n,
        "n_detectors": k,
        "chi_square": chi_square,
        "p_value": float(stats.chi2.sf(chi_square, k - 1)),
        "uncorrected_chi_square": uncorrected,
        "iman_davenport_f": f_statistic,
        "iman_davenport_p_value": float(stats.f.sf(f_statistic, k - 1, (k - 1) * (n - 1))),
        "critical_difference": float(quantile * _compute_rank_error(n, k)),
    }


def run_pairwise_tests(values: Floats) -> dict[tuple[int, int], dict[str, float]]:
    """Test each pair of columns of `values` (data sets, detectors), keyed by their indices.

    `wins` and a positive `rank_difference` are in favor of the first of the pair.
    """
    n, k = values.shape
    mean_ranks = rank_detectors(values).mean(axis=0)
    tests = {}
    for i, j in itertools.combinations(range(k), 2):
        leads = (values[:, i] - values[:, j]).round(TIE_DECIMALS)
        rank_difference = float(mean_ranks[j] - mean_ranks[i])
        statistic = abs(rank_difference) / _compute_rank_error(n, k)
        tests[i, j] = {
            "wins": int((leads > 0).sum()),
            "ties": int((leads == 0).sum()),
            "losses": int((leads < 0).sum()),
            "rank_difference": rank_difference,
            "nemenyi_p_value": float(stats.studentized_range.sf(statistic, k, np.inf)),
            "wilcoxon_p_value": float(stats.wilcoxon(leads).pvalue) if leads.any() else 1.0,
        }
    adjusted = adjust_by_holm(np.array([test["wilcoxon_p_value"] for test in tests.values()]))
    for test, p_value in zip(tests.values(), adjusted.tolist(), strict=True):
        test["holm_p_value"] = p_value
    return tests


def adjust_by_holm(p_values: Floats) -> Floats:
    """Return Holm's step-down adjusted p-values, in the order of `p_values`."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1.0)


def _compute_rank_error(dataset_count: int, detector_count: int) -> float:
    """Return the scale on which the range of the mean ranks is a studentized range."""
    return math.sqrt(detector_count * (detector_count + 1) / (12 * dataset_count))
