"""The bundled studies reproduce their reference values."""

import numpy as np
import pytest


def test_valley_exact_solver_matches_libsvm_optimum(ocsvm, read):
    assert "Not converged" not in ocsvm("run valley --out v --no-report").out
    summary = read("v/summary.json")
    fit, metrics = summary["fit"], summary["metrics"]
    assert (round(fit["objective"], 8), round(fit["rho"], 6)) == (0.15408008, 0.312733)
    assert (fit["n_support"], fit["n_bound"], fit["n_outside"]) == (55, 48, 48)
    assert (round(metrics["ocsvm"]["auc"], 4), metrics["ocsvm"]["precision_at_k"]) == (
        0.9606,
        8 / 30,
    )
    assert round(metrics["mahalanobis"]["auc"], 4) == 0.0802
    nu, gamma = read("v/tables/sweep_nu.csv"), read("v/tables/sweep_gamma.csv")
    objectives = [0.15090289, 0.15215651, 0.15408008, 0.15655316, 0.15919967, 0.16910336]
    np.testing.assert_allclose(nu["objective"], objectives, atol=6e-9, rtol=0)
    assert nu["n_outside"].to_list() == [16, 27, 48, 77, 121, 205]
    np.testing.assert_allclose(30 * nu["recall"], [4, 7, 12, 20, 30, 30])
    np.testing.assert_allclose(nu["auc"], [0.9536, 0.9541, 0.9606, 0.9558, 0.9933, 1], atol=5e-4)
    objectives = [
        0.32374246,
        0.25354602,
        0.20343267,
        0.15408008,
        0.11393532,
        0.08031401,
        0.05398027,
    ]
    np.testing.assert_allclose(gamma["objective"], objectives, atol=6e-9, rtol=0)
    aucs = [0, 0.8861, 0.9391, 0.9606, 0.9340, 0.9249, 0.6819]
    np.testing.assert_allclose(gamma["auc"], aucs, atol=5e-4)


def test_valley_projected_gradient_matches_published_values(ocsvm, read):
    assert "Not converged" in ocsvm("run valley_projected_gradient --out v --no-report").out
    summary = read("v/summary.json")
    fit, metrics = summary["fit"], summary["metrics"]["ocsvm"]
    assert (round(fit["objective"], 8), round(fit["rho"], 6)) == (0.15470894, 0.314372)
    assert (fit["n_support"], fit["n_bound"], fit["converged"]) == (106, 16, False)
    assert (round(metrics["auc"], 4), metrics["precision_at_k"]) == (0.9612, 10 / 30)
    assert read("v/tables/solvers.csv")["objective"].round(8).to_list() == [0.15470894, 0.15408008]
    nu, gamma = read("v/tables/sweep_nu.csv"), read("v/tables/sweep_gamma.csv")
    np.testing.assert_allclose(30 * nu["recall"], [13, 13, 13, 19, 30, 30])
    assert nu["precision"].round(3).to_list() == [0.2, 0.2, 0.188, 0.211, 0.234, 0.145]
    assert gamma["auc"].round(4).to_list() == [0, 0.915, 0.935, 0.9526, 0.937, 0.9206, 0.6654]
    assert gamma["n_flagged"].equals(gamma["n_outside"])


def test_reference_set_tables_have_published_properties(ocsvm, read):
    ocsvm("run reference_set --out r --no-report")
    assert read("r/tables/trace.csv")["objective"].diff().max() < 0
    counts = read("r/tables/nu_property.csv").row(0, named=True)
    assert counts["n_bound"] <= counts["nu_times_n"] == 36 <= counts["n_support"]
    cluster = read("r/tables/margins.csv").filter(kind="cluster")
    np.testing.assert_allclose(cluster["margin"], [-counts["rho"]] * 6, atol=1e-8)
    assert np.diff(np.sort(cluster["score"])).min() > 1e-3
    for _, rows in read("r/tables/metrics.csv").group_by("detector"):
        auc = dict(rows.select("kind", "auc").rows())
        assert auc["all"] == pytest.approx((auc["scattered"] + auc["cluster"]) / 2)


def test_valley_default_settings_rank_anomalies_first(ocsvm, read):
    ocsvm("run valley model=null threshold=null sweep=null --out v --no-report")
    assert read("v/summary.json")["metrics"]["ocsvm"]["auc"] >= 0.95
