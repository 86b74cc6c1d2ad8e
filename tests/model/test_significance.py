import numpy as np
import pytest
from scipy.stats import false_discovery_control

from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.model.scores import compute_adaptive_levels, compute_fdr_level


@pytest.mark.parametrize("rate", [0.001, 0.05, 0.3, 0.99])
def test_cutoff_any_rate_flags_the_same_rows_as_p_values(rate):
    rng = np.random.default_rng(0)
    reference = CalibrationDistribution.from_scores(
        rng.integers(0, 40, 99).astype(float), rng.random(99)
    )
    scores = np.arange(-1, 42, 0.5)
    assert (
        (scores > reference.compute_cutoff(rate)) == (reference.compute_p_values(scores) <= rate)
    ).all()


@pytest.mark.parametrize("seed", range(5))
def test_fdr_level_agrees_with_scipy(seed):
    p_values = np.random.default_rng(seed).random(300) ** (1 + seed)
    expected = false_discovery_control(p_values) <= 0.1
    assert ((p_values <= compute_fdr_level(p_values, 0.1)) == expected).all()


@pytest.mark.parametrize("bias", [0.5, 2.0])
def test_adaptive_level_biased_p_values_holds_the_rate(bias):
    p_values = np.minimum(bias * np.random.default_rng(0).random(20_000), 1)
    levels = compute_adaptive_levels(p_values, np.full(20_000, 0.001), 0.02)[:-1]
    assert np.mean(p_values <= levels) == pytest.approx(0.02, abs=0.003)
    assert levels.min() >= 0.001
