"""The expected values are from Demšar, JMLR 7 (2006), section 3.2.2 and Table 6."""

import numpy as np
import pytest
from scipy import stats

from ocsvm_cli.experiment.benchmarking import rank_tests

# The ranks of four variants of C4.5 (columns) on 14 data sets.
PUBLISHED_RANKS = np.array(
    [
        [4, 1, 4, 4, 4, 1, 3, 2.5, 4, 2.5, 4, 3, 4, 3],
        [3, 2, 1, 1, 2, 2.5, 2, 2.5, 3, 2.5, 2.5, 2, 1, 1],
        [2, 3, 2, 3, 3, 4, 4, 4, 2, 2.5, 1, 4, 2, 4],
        [1, 4, 3, 2, 1, 2.5, 1, 1, 1, 2.5, 2.5, 1, 3, 2],
    ]
).T
VALUES = 1 / PUBLISHED_RANKS


def test_friedman_test_published_example_agrees():
    mean_ranks = rank_tests.rank_detectors(VALUES).mean(axis=0)
    assert mean_ranks.round(3).tolist() == [3.143, 2.0, 2.893, 1.964]
    test = rank_tests.run_friedman_test(VALUES, 0.05)
    assert test["uncorrected_chi_square"] == pytest.approx(9.28, abs=0.005)
    assert test["iman_davenport_f"] == pytest.approx(3.69, abs=0.005)
    assert test["iman_davenport_p_value"] < 0.05
    assert test["critical_difference"] == pytest.approx(1.25, abs=0.005)


def test_nemenyi_test_published_example_finds_two_pairs_at_ten_percent():
    p_values = {
        pair: test["nemenyi_p_value"]
        for pair, test in rank_tests.run_pairwise_tests(VALUES).items()
    }
    assert min(p_values.values()) > 0.05
    assert [pair for pair, p_value in p_values.items() if p_value < 0.1] == [(0, 1), (0, 3)]
    critical_difference = rank_tests.run_friedman_test(VALUES, 0.1)["critical_difference"]
    assert critical_difference == pytest.approx(1.12, abs=0.005)


def test_holm_correction_published_example_rejects_two_hypotheses():
    adjusted = rank_tests.adjust_by_holm(np.array([0.607, 0.016, 0.019]))
    np.testing.assert_allclose(adjusted, [0.607, 0.048, 0.048])


@pytest.mark.parametrize("seed", range(3))
def test_rank_tests_tied_values_agree_with_scipy(seed):
    values = np.random.default_rng(seed).integers(0, 6, (15, 3)).astype(float)
    test, expected = rank_tests.run_friedman_test(values, 0.05), stats.friedmanchisquare(*values.T)
    assert (test["chi_square"], test["p_value"]) == pytest.approx(tuple(expected))
    pair = rank_tests.run_pairwise_tests(values)[0, 2]
    assert pair["wilcoxon_p_value"] == pytest.approx(
        stats.wilcoxon(values[:, 0], values[:, 2]).pvalue
    )
    assert pair["wins"] == (values[:, 0] > values[:, 2]).sum()
    assert pair["wins"] + pair["ties"] + pair["losses"] == 15


def test_wilcoxon_test_six_wins_has_exact_p_value():
    values = np.c_[np.linspace(0.6, 0.9, 6), np.full(6, 0.5)]
    assert rank_tests.run_pairwise_tests(values)[0, 1]["holm_p_value"] == pytest.approx(2 / 2**6)


def test_rank_tests_rounding_errors_only_are_ties():
    values = np.array([[0.3, 0.1 + 0.2]] * 4)
    assert rank_tests.run_friedman_test(values, 0.05)["p_value"] == 1
    assert rank_tests.run_pairwise_tests(values)[0, 1]["holm_p_value"] == 1
