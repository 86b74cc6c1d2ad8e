from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ocsvm_cli import OneClassSVM
from ocsvm_cli.errors import FitError


def draw_normal(n, d, seed=0):
    return np.random.default_rng(seed).standard_normal((n, d))


def create_plain_detector(**settings):
    return OneClassSVM(scale="none", threshold="boundary", **settings)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [OneClassSVM(), OneClassSVM(threshold="boundary"), create_plain_detector(nu=0.3, gamma=0.5)],
)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("gamma", "flagged", "objective"),
    [(0.05, 5, 0.18936642), (0.2, 0, 0.04325137), (1, 0, 0.00689370)],
)
def test_predict_rows_on_boundary_are_not_flagged(gamma, flagged, objective):
    detector = create_plain_detector(nu=0.05, gamma=gamma).fit(rows := draw_normal(200, 5))
    assert (detector.predict(rows) == -1).sum() == detector.certificate_.n_outside == flagged
    assert detector.certificate_.objective == pytest.approx(objective, abs=1e-8)


def test_fit_nu_under_one_over_n_flags_nothing():
    detector = create_plain_detector(nu=0.001, gamma=0.5).fit(rows := draw_normal(200, 2))
    assert (detector.predict(rows) == 1).all()
    assert detector.rho_ == pytest.approx(0.125041, abs=1e-6)


@pytest.mark.filterwarnings("ignore:There are too few")
@pytest.mark.parametrize("detector", [create_plain_detector(nu=0.1, gamma=1), OneClassSVM()])
def test_fit_identical_rows_flags_nothing(detector):
    assert (detector.fit_predict(np.full((20, 3), 0.3)) == 1).all()


@pytest.mark.parametrize("repeats", [1, 10])
def test_scores_repeated_rows_keep_scale_and_rank_far_rows(repeats):
    detector = create_plain_detector(nu=0.2, gamma=0.5).fit(
        np.repeat(draw_normal(100, 2), repeats, axis=0)
    )
    assert detector.rho_ == pytest.approx(0.201105, abs=1e-6)
    assert detector.decision_function([[3, 3]])[0] == pytest.approx(-0.181118, abs=1e-6)
    far = detector.anomaly_score([[12, 0], [20, 0], [1000, 0]])
    np.testing.assert_allclose(far, [52.4343, 166.016, 498182], rtol=3e-6)


@pytest.mark.parametrize("settings", [{"threshold": "boundary", "nu": 0.3}, {}])
def test_fit_weights_equal_repeats(settings):
    rows, new_rows, counts = draw_normal(150, 3), draw_normal(50, 3, 1), np.arange(150) % 3
    repeated = OneClassSVM(**settings).fit(np.repeat(rows, counts, axis=0))
    for factor in (1, 1000):
        weighted = OneClassSVM(**settings).fit(rows, sample_weight=factor * counts)
        for method in ("anomaly_score", "p_value"):
            actual, expected = (getattr(each, method)(new_rows) for each in (weighted, repeated))
            np.testing.assert_allclose(actual, expected, atol=1e-5)
        assert not weighted.alpha_[counts == 0].any()
    assert repeated.alpha_.sum() == pytest.approx(1)


def test_fit_empty_and_infinite_rows_are_left_out():
    rows = draw_normal(100, 2)
    incomplete = np.insert(rows, [3, 50], [[np.nan, np.nan], [0, np.inf]], axis=0)
    with pytest.warns(UserWarning, match="left out 2 rows"):
        detector = OneClassSVM().fit(incomplete)
    scores = detector.anomaly_score(incomplete)
    assert np.flatnonzero(np.isnan(scores)).tolist() == [3]
    np.testing.assert_allclose(
        np.delete(scores, [3, 51]), OneClassSVM().fit(rows).anomaly_score(rows)
    )


@pytest.mark.parametrize(
    ("kernel", "extra"),
    [("rbf", {}), ("linear", {}), ("poly", {"degree": 2, "coef0": 1}), ("sigmoid", {"coef0": -1})],
)
def test_margins_equal_libsvm_over_nu_n(kernel, extra):
    rows, new_rows = draw_normal(120, 3) + 2, draw_normal(30, 3, 1) + 2
    settings = {"kernel": kernel, "nu": 0.31, "gamma": 0.05, **extra}
    expected = svm.OneClassSVM(tol=1e-9, **settings).fit(rows).decision_function(new_rows) / (
        0.31 * 120
    )
    detector = create_plain_detector(**settings).fit(rows)
    np.testing.assert_allclose(detector.decision_function(new_rows), expected, atol=2e-5)
    if kernel != "rbf":
        np.testing.assert_allclose(detector.anomaly_score(new_rows), -expected, atol=2e-5)


def test_precomputed_kernel_matches_scikit_learn():
    rows, new_rows = draw_normal(120, 3), 1.5 * draw_normal(200, 3, 1)
    gram, cross = (np.exp(-0.3 * cdist(each, rows, "sqeuclidean")) for each in (rows, new_rows))
    expected = svm.OneClassSVM(kernel="precomputed", nu=0.2, tol=1e-9).fit(gram)
    actual = create_plain_detector(kernel="precomputed", nu=0.2).fit(gram).decision_function(cross)
    np.testing.assert_allclose(actual, expected.decision_function(cross) / 24, atol=1e-6)
    calibrated = OneClassSVM(kernel="precomputed").fit(gram)
    assert 2 <= (calibrated.predict(gram) == -1).sum() <= 6
    assert (calibrated.predict(cross) == -1).mean() > 0.15


def test_linear_kernel_centered_rows_raise_clear_error():
    with pytest.raises(FitError, match="centred"):
        OneClassSVM(kernel="linear").fit(draw_normal(100, 2))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name(frame):
    columns = dict(zip("abc", (draw_normal(100, 3) * [1, 10, 100]).T, strict=True))
    detector = OneClassSVM().fit(frame(columns))
    shuffled = frame({"note": ["x"] * 100, **dict(reversed(columns.items()))})
    np.testing.assert_array_equal(detector.p_value(shuffled), detector.p_value(frame(columns)))
    with pytest.raises(ValueError, match="- b"):
        detector.predict(frame({name: columns[name] for name in "ac"}))


def test_grid_search_in_pipeline_selects_gamma():
    rows = np.vstack(
        [
            draw_normal(150, 2) * 0.3 - 2,
            draw_normal(150, 2, 1) * 0.3 + 2,
            draw_normal(9, 2, 2) * 0.3,
        ]
    )
    order, labels = np.random.default_rng(0).permutation(309), np.r_[np.ones(300), -np.ones(9)]
    search = GridSearchCV(
        make_pipeline(StandardScaler(), OneClassSVM()),
        {"oneclasssvm__gamma": [0.01, 2]},
        scoring="roc_auc",
        cv=2,
    ).fit(rows[order], labels[order])
    assert search.best_params_ == {"oneclasssvm__gamma": 2}


def test_fit_bad_parameter_error_names_range():
    with pytest.raises(ValueError, match=r"nu must be auto or a number .above 0 and at most 1"):
        OneClassSVM(nu=5).fit(draw_normal(30, 2))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_frames_text_columns_are_categories_and_nulls_are_missing(library):
    create_frame = {"pandas": pd.DataFrame, "polars": pl.DataFrame}.get(library)
    create_frame = create_frame or pytest.importorskip("pyarrow").table
    columns = {
        "id": [f"row {index}" for index in range(200)],
        "size": [None, *draw_normal(199, 1).ravel().tolist()],
        "site": ["a", "b"] * 99 + ["a", None],
        "open": [True, True, False, False] * 50,
    }
    detector = OneClassSVM().fit(create_frame(columns))
    queries = {
        "site": ["a", "z", None, "B"],
        "size": [0.0, 0.0, 0.0, 9.0],
        "open": [True, True, None, False],
        "id": ["x"] * 4,
    }
    assert detector.predict(create_frame(queries)).tolist() == [1, -1, 1, -1]
    assert "'id'" in detector.notes_[0]
    with pytest.raises(ValueError, match="column 'size': 'x' is not a number"):
        detector.predict(create_frame(queries | {"size": ["x"] * 4}))


def test_frames_counters_and_identifiers_are_no_features_except_in_plain_problem():
    rng, rows = np.random.default_rng(1), draw_normal(600, 2)
    frame = pd.DataFrame(rows, columns=["a", "b"]).assign(
        elapsed=rng.exponential(size=600).cumsum(), customer_id=rng.integers(10**5, 10**6, 600)
    )
    detector = OneClassSVM().fit(frame[:300])
    expected = OneClassSVM().fit(rows[:300]).p_value(rows[300:])
    np.testing.assert_array_equal(detector.p_value(frame[300:]), expected)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(detector.p_value(frame[300:].to_numpy()), expected)
    assert "'elapsed', 'customer_id'" in detector.notes_[0]
    for settings in ({"gamma": 0.5}, {"threshold": "boundary"}, {"kernel": "sigmoid"}):
        assert OneClassSVM(**settings).fit(frame[:300]).notes_ == detector.notes_[:1]
    assert not create_plain_detector(gamma=0.5).fit(frame).notes_


def test_frames_integer_category_stored_as_float_is_same_level():
    codes, values = np.random.default_rng(0).integers(0, 4, 300), draw_normal(300, 1)[:, 0]
    frame = pd.DataFrame({"plant": pd.Categorical(codes), "load": values})
    detector = OneClassSVM().fit(frame)
    scores = detector.anomaly_score(frame.assign(plant=codes.astype(float)))
    np.testing.assert_array_equal(scores, detector.anomaly_score(frame))


@pytest.mark.parametrize("convert_frame", [pd.DataFrame, pl.from_pandas])
def test_frames_decimals_and_durations_are_numeric_features(convert_frame):
    rows = (100 + 10 * draw_normal(200, 2)).round()
    frame = pd.DataFrame(
        {
            "amount": [None, *map(Decimal, rows[1:, 0])],
            "duration": pd.to_timedelta([*rows[:-1, 1], None], unit="s"),
        }
    )
    rows[0, 0] = rows[-1, 1] = np.nan
    scores = OneClassSVM().fit(convert_frame(frame)).anomaly_score(convert_frame(frame))
    np.testing.assert_allclose(scores, OneClassSVM().fit(rows).anomaly_score(rows))


def test_categorical_text_column_of_many_levels_is_a_feature():
    frame = pd.DataFrame({"size": draw_normal(100, 1).ravel(), "site": list(map(str, range(100)))})
    assert OneClassSVM().fit(frame).notes_
    assert not OneClassSVM(categorical=["site"]).fit(frame).notes_


def test_categorical_unknown_column_raises():
    with pytest.raises(ValueError, match="categorical has 'site'"):
        OneClassSVM(categorical=["site"]).fit(draw_normal(30, 2))


def test_sparse_narrow_input_equals_dense():
    rows = sparse.random_array((100, 8), density=0.3, rng=0)
    expected = OneClassSVM().fit(rows.toarray()).p_value(rows.toarray())
    np.testing.assert_array_equal(OneClassSVM().fit(rows).p_value(rows), expected)


def test_sparse_wide_input_matches_scikit_learn_and_is_calibrated():
    rows, new_rows = (sparse.random_array((300, 10**6), density=2e-5, rng=seed) for seed in (0, 1))
    expected = svm.OneClassSVM(nu=0.2, gamma=0.1, tol=1e-9).fit(rows).decision_function(new_rows)
    actual = create_plain_detector(nu=0.2, gamma=0.1).fit(rows).decision_function(new_rows)
    np.testing.assert_allclose(actual, expected / 60, atol=1e-5)
    detector = OneClassSVM().fit(rows)
    assert 0.02 < np.mean(detector.predict(new_rows) == -1) < 0.09
    assert np.mean(detector.predict(3 * new_rows) == -1) > 0.95
