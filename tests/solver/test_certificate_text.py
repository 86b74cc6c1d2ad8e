"""A report calls a fit optimal only if its problem is convex."""

from pathlib import Path

from ocsvm_cli.report.summary_text import describe_certificate


def test_negative_coef0_is_reported_as_stationary_point(ocsvm, write_rows, labelled, read):
    write_rows("shifted.csv", labelled + 5)
    options = "preprocess.scale=none model.kernel=poly model.coef0=-0.5 model.gamma=0.1"
    ocsvm(f"run shifted.csv {options} --out poly")
    page = Path("poly/report.html").read_text()
    assert "Converged to a certified stationary point" in page
    assert "Converged, and certified" not in page
    fit = read("poly/summary.json")["fit"]
    assert "stationary point" in describe_certificate(fit | {"n_fits": 9})
    assert "Converged, and certified" in describe_certificate(fit | {"kernel": "rbf"})
