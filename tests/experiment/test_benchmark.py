import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics, neighbors, preprocessing, svm

from ocsvm_cli.baselines.external import MODULES_VARIABLE, ExternalDetector
from ocsvm_cli.storage import results_table

BENCHMARK = "benchmark benchmark.yaml --no-report"
CUSTOM_DETECTOR = """
from sklearn.base import OutlierMixin

class Picky(OutlierMixin):
    def fit(self, rows):
        if len(rows) < 50:
            raise RuntimeError("too few rows")

    def score_samples(self, rows):
        return -abs(rows).sum(axis=1)
"""


def test_benchmark_trials_agree_with_scikit_learn_on_the_stored_splits(ocsvm, read, benchmark_data):
    ocsvm(f"{BENCHMARK} --out b")
    trials, splits = read("b/tables/benchmark.csv"), np.load("b/splits.npz")
    assert trials["dataset"].unique(maintain_order=True).to_list() == ["set_1", "set_2", "set_10"]
    assert trials.height == 18
    for trial in trials.iter_rows(named=True):
        rows, labels = benchmark_data[trial["dataset"]]
        train, test = (splits[f"{trial['dataset']}/{trial['seed']}/{s}"] for s in ("train", "test"))
        points = preprocessing.StandardScaler().fit(rows[train]).transform(rows)
        if trial["detector"] == "knn":
            index = neighbors.NearestNeighbors().fit(points[train])
            scores = index.kneighbors(points[test])[0][:, -1]
        else:
            nu, gamma = (0.2, 0.1) if trial["detector"] == "libsvm" else (0.5, 0.3)
            model = svm.OneClassSVM(nu=nu, gamma=gamma, tol=1e-3 if nu == 0.2 else 1e-9)
            scores = -model.fit(points[train]).score_samples(points[test])
        assert trial["auc"] == pytest.approx(metrics.roc_auc_score(labels[test], scores))
        expected_precision = metrics.average_precision_score(labels[test], scores)
        assert trial["average_precision"] == pytest.approx(expected_precision)
    means = trials.group_by("dataset", "detector").agg(pl.mean("auc"))
    ranks = means.with_columns(rank=pl.col("auc").round(9).rank(descending=True).over("dataset"))
    for row in read("b/tables/benchmark_summary.csv").filter(dataset="mean").iter_rows(named=True):
        expected = ranks.filter(detector=row["detector"]).select(pl.mean("auc", "rank")).row(0)
        assert (row["auc"], row["mean_rank"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "class_path",
    [
        "sklearn.neighbors.LocalOutlierFactor",
        "sklearn.neighbors.KernelDensity",
        "sklearn.mixture.GaussianMixture",
        "pyod.models.ecod.ECOD",
    ],
)
def test_external_detector_far_row_scores_highest(class_path):
    pytest.importorskip(class_path.rpartition(".")[0])
    rows = np.r_[np.random.default_rng(0).standard_normal((60, 2)), [[9, 9]]]
    score_rows = ExternalDetector(class_path, {})(rows, np.ones(61), 0)
    assert score_rows(rows, np.ones(61, bool)).argmax() == 60
    assert score_rows(np.array([[0.0, 0], [-20, -20]]), np.zeros(2, bool)).argmax() == 1


@pytest.mark.parametrize(
    ("detector", "message"),
    [
        ("{class: marker.Detector}", "is not a detector of scikit-learn or PyOD"),
        ("{class: sklearn.svm.SVC}", "is not a detector class"),
        ("{class: sklearn.svm.l1_min_c}", "is not a detector class"),
        ("{class: sklearn.svm.OneClassSVM, params: {mu: 1}}", "unexpected keyword argument 'mu'"),
        ("{set: {data.split.train: 0.9}}", "cannot set data.split.train"),
        ("{set: {model.nu: 5}}", "model.nu must be"),
        ("{}", "needs set or class"),
    ],
)
def test_benchmark_invalid_detector_is_refused_before_any_work(
    ocsvm, benchmark_data, monkeypatch, detector, message
):
    Path("marker.py").write_text("open('imported', 'w')")
    monkeypatch.syspath_prepend(Path.cwd())
    with Path("benchmark.yaml").open("a") as file:
        file.write(f"    other: {detector}\n")
    assert message in ocsvm(f"{BENCHMARK} --out b", status=2).err
    assert not Path("imported").exists()
    assert not Path("b").exists()


def test_benchmark_failed_trials_leave_the_ranks_of_complete_data_sets(
    ocsvm, read, benchmark_data, write_rows, monkeypatch
):
    Path("custom_detector.py").write_text(CUSTOM_DETECTOR)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv(MODULES_VARIABLE, "custom_detector")
    with Path("benchmark.yaml").open("a") as file:
        file.write("    picky: {class: custom_detector.Picky}\n")
    ocsvm(f"{BENCHMARK} --out complete")
    rows, labels = benchmark_data["set_1"]
    write_rows("data/short.csv", rows[:60], label=labels[:60])
    write_rows("data/unlabelled.csv", rows)
    with Path("benchmark.yaml").open("a") as file:
        file.write("    broken: {class: sklearn.svm.OneClassSVM, params: {nu: 7}}\n")
    assert "'short', 'unlabelled'" in ocsvm(f"{BENCHMARK} --out b", status=1).err
    trials = read("b/tables/benchmark.csv").filter(seed=0, status="failed")
    assert "too few rows" in trials.filter(dataset="short", detector="picky")["error"].item()
    assert "no labels" in trials.filter(dataset="unlabelled", detector="knn")["error"].item()
    means = read("b/tables/benchmark_summary.csv").filter(dataset="mean")
    assert means.head(4).equals(read("complete/tables/benchmark_summary.csv").tail(4))
    assert means["mean_rank"][4] is None
    for name in ("friedman", "pairs"):
        assert read(f"b/tables/benchmark_{name}.csv").equals(
            read(f"complete/tables/benchmark_{name}.csv")
        )


def test_check_benchmark_ignores_times_and_detects_changed_data(ocsvm, read, benchmark_data):
    ocsvm(f"{BENCHMARK} repeats=1 --out b")
    times = read("b/tables/benchmark_times.csv")
    assert times["fit_seconds"].min() > 0
    times.with_columns(fit_seconds=99.0).write_csv("b/tables/benchmark_times.csv")
    ocsvm("check b")
    shutil.copy("data/set_1.csv", "data/set_2.csv")
    result = json.loads(ocsvm("check b --json", status=1).out)
    assert result["changed_inputs"] == ["set_2.csv"]
    assert "tables/benchmark.csv" in {difference["file"] for difference in result["differences"]}
    Path("data/set_10.csv").unlink()
    assert "set_10.csv, which no longer exists" in ocsvm("check b", status=2).err


def test_benchmark_added_detector_reuses_the_other_trials(ocsvm, benchmark_data):
    ocsvm(f"{BENCHMARK} repeats=1 --out b")
    result = ocsvm(f"{BENCHMARK} repeats=1 benchmark.detectors.mahalanobis={{}} --out b")
    assert "earlier start: 9." in result.err
    results = json.loads(ocsvm("compare b.1 b --json").out)["results"]
    assert results["mean.mahalanobis.auc"][0] is None
    assert len(set(results["mean.knn.auc"])) == 1


def test_benchmark_directory_is_named_after_the_whole_stem(ocsvm, benchmark_data):
    Path("benchmark.yaml").rename("sets.v2.yaml")
    ocsvm("benchmark sets.v2.yaml repeats=1 --no-report")
    assert len(list(Path("outputs").glob("sets.v2-*"))) == 1


def test_benchmark_protocols_get_separate_tables_and_figures(ocsvm, read, benchmark_data):
    protocols = "benchmark.protocols={clean: {train_on: normal}, dirty: {}}"
    ocsvm("run benchmark.yaml repeats=1 --out b", Path(protocols))
    sizes = read("b/tables/benchmark.csv").select("protocol", "n_train").unique(maintain_order=True)
    assert sizes.rows() == [("clean", 60), ("dirty", 72)]
    assert read("b/tables/benchmark_friedman.csv")["protocol"].to_list() == ["clean", "dirty"]
    for name in ("critical_difference_clean", "datasets_dirty"):
        assert Path(f"b/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "dirty: AUC in percent" in Path("b/report.html").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("document", ["table.tex", "paper.tex"])
def test_latex_special_characters_compile_alone_and_as_input(tmp_path, document):
    names = [r"\end{tabular}", "[a]_b^c%d&e#f$g~", "*ν=0.5", "Größe é", "温度", "a\nb"]
    rows = [
        [results_table.TableCell(name), results_table.TableCell("1 ± 2", True)] for name in names
    ]
    table = results_table.ResultsTable("95% {", ["data set", "x_y"], rows[:4], rows[4:])
    (tmp_path / "table.tex").write_text(results_table.format_results_latex([table, table]))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\begin{document}\begin{table}\input{table}\end{table}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", document]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert "(1 page" in process.stdout


def test_benchmark_file_name_that_starts_with_a_tilde_is_read(ocsvm, read, benchmark_data):
    shutil.copy("data/set_1.csv", "~old.csv")
    ocsvm("benchmark ~old.csv benchmark.detectors=mahalanobis --out b --no-report")
    assert read("b/tables/benchmark.csv")["dataset", "status"].rows() == [("~old", "ok")]


def test_benchmark_stored_split_has_the_confirmed_training_rows(
    ocsvm, read, benchmark_data, write_rows
):
    rows, labels = benchmark_data["set_1"]
    write_rows(
        "rows.csv", rows, label=labels, checked=np.where(np.arange(120) < 30, labels, np.nan)
    )
    keys = "data.confirmed=checked data.split.train=0.5 benchmark.detectors=ocsvm"
    ocsvm(f"benchmark rows.csv {keys} --out b --no-report")
    train = np.load("b/splits.npz")["rows/0/train"]
    assert set(range(30)) <= set(train)
    assert len(train) == read("b/tables/benchmark.csv")["n_train"].item()
