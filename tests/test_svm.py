"""The drop-in class, against scikit-learn's own."""

import inspect
import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ocsvm_cli.solver import decomposition
from ocsvm_cli.svm import OneClassSVM

TRAIN, TEST = np.split(np.random.default_rng(0).normal(1, 1, (500, 4)), [400])
PEER_ERROR = 3e-3
"""The peer stops at a KKT violation of 1e-3, and caches kernel values in float32."""


def fit_both(train, *steps, sample_weight=None, **parameters):
    return [
        make_pipeline(*steps, estimator(**parameters)).fit(
            train, oneclasssvm__sample_weight=sample_weight
        )
        for estimator in (OneClassSVM, svm.OneClassSVM)
    ]


def assert_same_decisions(actual, expected, samples):
    margins = expected.decision_function(samples)
    assert_allclose(actual.decision_function(samples), margins, atol=PEER_ERROR)
    assert_allclose(actual.score_samples(samples), expected.score_samples(samples), atol=PEER_ERROR)
    off_boundary = np.abs(margins) > PEER_ERROR
    assert_array_equal(
        actual.predict(samples)[off_boundary], expected.predict(samples)[off_boundary]
    )


def generate_documents(count, seed):
    words = np.random.default_rng(seed).zipf(1.2, (count, 30)) % 5000
    return [" ".join(f"w{word}" for word in document) for document in words]


def list_expected_failures(estimator):
    """The peer fails the same two checks."""
    names = [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")]
    return (
        dict.fromkeys(names, "gamma='scale' ignores weights") if estimator.gamma == "scale" else {}
    )


@parametrize_with_checks(
    [OneClassSVM(), OneClassSVM(gamma="auto")], expected_failed_checks=list_expected_failures
)
def test_estimator_check_passes(estimator, check):
    check(estimator)


def test_signature_matches_peer():
    actual, expected = (
        [
            (each.name, each.default, each.kind)
            for each in inspect.signature(cls).parameters.values()
        ]
        for cls in (OneClassSVM, svm.OneClassSVM)
    )
    assert actual == expected


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"gamma": "auto", "nu": 0.1},
        {"gamma": 2.0, "nu": 0.05},
        {"gamma": 0.0},
        {"kernel": "linear", "nu": 0.213},
        {"kernel": "poly", "coef0": 1.0, "degree": 2, "nu": 0.213},
        {"kernel": "sigmoid", "gamma": 0.02, "nu": 0.213},
        {"kernel": laplacian_kernel, "nu": 0.3},
    ],
    ids=lambda parameters: "-".join(map(str, parameters)) or "defaults",
)
def test_decisions_match_peer(parameters, weighted, convert):
    weights = np.random.default_rng(1).integers(0, 4, len(TRAIN)) * 1.5 if weighted else None
    if callable(parameters.get("kernel")) and weighted:
        weights += 1  # the peer misaligns a given matrix after it drops samples
    actual, expected = fit_both(convert(TRAIN), sample_weight=weights, **parameters)
    assert_same_decisions(actual, expected, convert(TEST))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_attributes_match_peer(kernel, convert):
    actual, expected = (
        pipeline[-1] for pipeline in fit_both(convert(TRAIN), kernel=kernel, nu=0.213, tol=1e-6)
    )
    names = ["support_", "support_vectors_", "dual_coef_", "intercept_", "offset_", "n_support_"]
    for name in [*names, "shape_fit_", "fit_status_", "_gamma", *["coef_"] * (kernel == "linear")]:
        values = [getattr(each, name) for each in (actual, expected)]
        assert sparse.issparse(values[0]) == sparse.issparse(values[1]), name
        dense = [each.toarray() if sparse.issparse(each) else each for each in values]
        assert_allclose(*dense, atol=1e-3, strict=True, err_msg=name)
    assert hasattr(actual, "coef_") == (kernel == "linear")


def test_precomputed_kernel_matches_peer():
    assert_same_decisions(
        *fit_both(rbf_kernel(TRAIN), kernel="precomputed"), rbf_kernel(TEST, TRAIN)
    )


def test_linear_kernel_on_centered_rows_warns_and_matches_peer():
    with pytest.warns(UserWarning, match="The problem is degenerate"):
        assert_same_decisions(*fit_both(TRAIN, StandardScaler(), kernel="linear"), TEST)


@pytest.mark.parametrize("level_count", [5, 150])
def test_one_hot_pipeline_matches_peer(level_count):
    train, test = np.split(np.random.default_rng(0).integers(0, level_count, (500, 4)), [400])
    encoder = OneHotEncoder(handle_unknown="ignore")
    assert_same_decisions(*fit_both(train, encoder, nu=0.2), test)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_text_pipeline_matches_peer(kernel):
    pipelines = fit_both(generate_documents(300, 0), TfidfVectorizer(), kernel=kernel)
    assert_same_decisions(*pipelines, generate_documents(50, 1))


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_sparse_fit_over_several_working_sets_matches_peer(kernel, monkeypatch):
    monkeypatch.setattr(decomposition, "MAX_WORKING_SET_SIZE", 64)
    weights = np.random.default_rng(0).uniform(0.5, 2, 300)
    pipelines = fit_both(
        generate_documents(300, 0), TfidfVectorizer(), sample_weight=weights, kernel=kernel
    )
    assert pipelines[0][-1].n_iter_ > 1
    assert pipelines[0][-1].certificate_.converged
    assert_same_decisions(*pipelines, generate_documents(50, 1))


def test_wide_sparse_matrix_is_not_densified():
    rows = sparse.random_array((300, 200_000), density=1e-4, format="csr", rng=0)
    OneClassSVM().fit(rows[:20]).predict(rows[:20])
    tracemalloc.start()
    OneClassSVM().fit(rows).predict(rows)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 0.1 * 8 * np.prod(rows.shape)


def test_arrow_table_matches_array():
    table = pl.DataFrame(TRAIN).to_arrow()
    detector = OneClassSVM().fit(table)
    assert_array_equal(detector.predict(table), OneClassSVM().fit_predict(TRAIN))
    assert list(detector.feature_names_in_) == table.column_names


@pytest.mark.parametrize("estimator", [OneClassSVM, svm.OneClassSVM])
def test_errors_match_peer(estimator):
    with pytest.raises(NotFittedError):
        estimator().predict(TEST)
    for parameters, rows, message in [
        ({"nu": 2}, TRAIN, "'nu' parameter"),
        ({"gamma": "wide"}, TRAIN, "'gamma' parameter"),
        ({"kernel": "precomputed"}, TRAIN, "square matrix"),
        ({}, TRAIN * np.nan, "contains NaN"),
        ({"kernel": "poly", "gamma": 1.0}, TRAIN * 1e120, "not finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator(**parameters).fit(rows)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert estimator(max_iter=1, tol=1e-300, gamma=2.0).fit(TRAIN).fit_status_ == 1
