import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.model.fitting import fit_model
from ocsvm_cli.model.scores import apply_threshold
from ocsvm_cli.model.training_data import TrainingData


def find_top_reasons(rows, anomalies, categorical=(), **config):
    """Return each anomaly's first feature, and that feature's reference value."""
    model = fit_model(TrainingData(rows, categorical=categorical), FitConfig(**config)).model
    scores = model.score(anomalies, "calibrated")
    model.add_reasons(scores, anomalies, np.ones(len(anomalies), bool))
    return scores.top_features[:, 0], scores.reference_values[:, 0]


@pytest.mark.parametrize("model", [{}, {"trim": 0}, {"kernel": "laplacian"}, {"gamma": 0.1}])
@pytest.mark.parametrize(("correlation", "missing_fraction"), [(0, 0), (0.6, 0), (0.6, 0.2)])
def test_reason_names_planted_feature_and_direction(model, correlation, missing_fraction):
    rng = np.random.default_rng(0)
    units = 10.0 ** np.arange(-4, 6)
    rows = rng.multivariate_normal(np.zeros(10), correlation + (1 - correlation) * np.eye(10), 800)
    rows[600:][rng.random((200, 10)) < missing_fraction] = np.nan
    features, signs = rng.integers(0, 10, 200), rng.choice([-1, 1], 200)
    rows[np.arange(600, 800), features] = 5 * signs
    top_features, references = find_top_reasons(rows[:600] * units, rows[600:] * units, model=model)
    correct = top_features == features
    assert correct.mean() >= 0.95
    assert (np.sign(5 * signs * units[features] - references) == signs)[correct].all()


def test_reason_row_between_regimes_names_separating_features():
    rng = np.random.default_rng(0)
    regimes = 0.4 * rng.standard_normal((800, 2)) + rng.choice([-2.5, 2.5], (800, 1))
    rows = np.c_[regimes, rng.standard_normal((800, 3))]
    between = np.c_[0.2 * rng.standard_normal((100, 2)), rng.standard_normal((100, 3))]
    top_features, references = find_top_reasons(rows, between)
    assert np.mean(top_features < 2) >= 0.85  # the rest are far out in a noise feature too
    assert np.abs(references[top_features < 2]).min() > 1.25


def test_reason_count_column_has_whole_reference_value():
    rows = 1.0 * np.random.default_rng(0).poisson(3, (400, 4))
    top_features, references = find_top_reasons(rows[:300], rows[300:] + np.eye(4)[2] * 15)
    assert (top_features == 2).all()
    assert np.isin(references, rows[:300, 2]).all()


@pytest.mark.parametrize("model", [{}, {"gamma": 0.3}])
def test_reason_names_rare_level_unseen_level_and_infinity(model):
    rng = np.random.default_rng(0)
    levels = rng.choice([10.0, 20, 30], 500, p=[0.5, 0.47, 0.03])
    anomalies = np.array([[0, 0, 30], [0, 0, 99], [0, -np.inf, 10], [np.nan, 7, 10]])
    rows = np.c_[rng.standard_normal((500, 2)), levels]
    top_features, references = find_top_reasons(rows, anomalies, (2,), model=model)
    assert top_features.tolist() == [2, 2, 1, 1]
    assert set(references[:2]) <= {10, 20}


@pytest.mark.parametrize(
    "config", [{}, {"model": {"nu": 0.05, "gamma": 1}, "threshold": {"rule": "boundary"}}]
)
def test_reason_quotes_one_near_row_that_model_accepts(config):
    rng, config = np.random.default_rng(0), FitConfig(**config)
    rows = (
        0.45 * rng.standard_normal((1030, 2)) + np.repeat([-2.5, 2.5, 0], [500, 500, 30])[:, None]
    )
    model = fit_model(TrainingData(rows), config).model
    flags = apply_threshold(model.score(rows, config.threshold.rule), config.threshold).flag
    references = model.attribute_rows(rows[flags])[1]
    assert (cdist(references, rows[~flags]).min(axis=1) == 0).all()
    nearest = cdist(rows[flags], rows[~flags]).min(axis=1)
    assert (
        np.median(np.linalg.norm(references - rows[flags], axis=1) - nearest) < 1
    )  # the regimes are 7 apart
