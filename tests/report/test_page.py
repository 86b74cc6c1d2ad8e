import gzip
import json
import os
import shutil
import subprocess
import sys
from base64 import b64decode
from itertools import pairwise
from pathlib import Path
from subprocess import PIPE
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

from ocsvm_cli.errors import InputError
from ocsvm_cli.progress import skip_progress
from ocsvm_cli.report.figures import fonts, style
from ocsvm_cli.report.figures.plane import create_plane_figures
from ocsvm_cli.report.figures.series import create_series_figures
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.timeline import MAX_ENCODED_BYTES, encode_timeline, select_extreme_rows
from ocsvm_cli.report.worker import MAX_WORKER_ROWS, ReportRenderer
from ocsvm_cli.storage.plot_data import PlotData
from ocsvm_cli.storage.run_directory import Results, read_results

MARKUP_NAMES = ["<script>document.title='x'</script>", "$a_b$"]
FORMAT_1_RUN = Path(__file__).parents[1] / "fixtures/format1/run"


def read_outputs(directory):
    paths = [*Path(directory).glob("figures/*"), Path(directory, "report.html")]
    return {path.name: path.read_bytes() for path in paths}


def test_report_of_moved_directory_without_input_has_same_bytes(ocsvm, write_rows, labelled):
    path = write_rows("rows.csv", labelled[:, :2], MARKUP_NAMES)
    ocsvm("run rows.csv --out r")
    first = read_outputs("r")
    assert {Path(name).suffix for name in first} == {".png", ".html"}
    path.unlink()
    shutil.move("r", "moved")
    shutil.rmtree("moved/figures")
    ocsvm("report moved")
    second = read_outputs("moved")
    assert first.items() <= second.items()
    assert {"boundary.png", "boundary.svg", "boundary.pdf", "score_maps.png"} <= second.keys()
    assert str(path.parent).encode() not in first["report.html"]
    assert set(MARKUP_NAMES) <= set(ElementTree.fromstring(second["boundary.svg"]).itertext())


def test_report_from_memory_equals_report_from_files(ocsvm, write_rows):
    values = np.random.default_rng(0).standard_normal((400, 1))
    values[[150, 350]] = 9
    write_rows("rows.csv", values, ["=a\x07"], site=["-n\x1b"] * 200 + ["007"] * 200)
    ocsvm("run rows.csv data.entity=site data.kind=series --out r")
    first = read_outputs("r")
    ocsvm("report r")
    assert first.items() <= read_outputs("r").items()


def test_renderer_of_many_rows_stops_its_worker():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=PIPE, stdout=PIPE) as worker:
        renderer = ReportRenderer(worker)
        renderer.expect_rows(MAX_WORKER_ROWS)
        assert worker.poll() is None
        renderer.expect_rows(MAX_WORKER_ROWS + 1)
        assert renderer.call_function(os.getpid) == os.getpid()
        assert worker.wait(10)


def test_run_and_report_with_notebook_backend_give_same_bytes(crash_date, tmp_path):
    def run_command(*arguments):
        environment = os.environ | {"MPLBACKEND": "not_installed", "OCSVM_THREADS": "2"}
        environment = {k: v for k, v in environment.items() if not k.endswith("_NUM_THREADS")}
        command = [sys.executable, "-X", "importtime", "-m", "ocsvm_cli", *arguments]
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "check": True}
        return subprocess.run(command, **options).stderr

    imports = run_command("run", "prices.csv", "--out", "r")
    first = read_outputs(tmp_path / "r")
    assert b"matplotlib" not in imports  # the worker process drew the figures
    assert {"price.png", "alarms_by_year.png"} <= first.keys()
    assert b"predicts nothing" in first["report.html"]
    assert b"numba" not in run_command("report", "r")
    assert first.items() <= read_outputs(tmp_path / "r").items()


def test_renderer_after_worker_failure_raises_cause(tmp_path):
    worker = subprocess.Popen([sys.executable, "-c", ""], stdin=PIPE, stdout=PIPE)
    with worker, pytest.raises(InputError, match=r"summary\.json is missing"):
        ReportRenderer(worker)(tmp_path, skip_progress, None)


def test_report_of_format_1_directory_has_findings(ocsvm):
    shutil.copytree(FORMAT_1_RUN, "old")
    ocsvm("report old")
    outputs, top = read_outputs("old"), pl.read_csv("old/tables/top_anomalies.csv")
    assert {"boundary.png", "sweep_nu.svg", "roc.pdf"} <= outputs.keys()
    assert top["reason"][0].encode() in outputs["report.html"]


@pytest.mark.parametrize(
    ("arguments", "figure", "text"),
    [
        ("run labelled.csv baselines=[]", "roc", "a projection of 3 features"),
        ("run labelled.csv", "scores", 'href="review.csv"'),
        ("sweep labelled.csv data.columns=x2 --param scale", "sweep_scale", "is best"),
        ("benchmark labelled.csv repeats=1", "datasets", "benchmark_summary.tex"),
    ],
)
def test_report_of_each_run_kind_has_its_figure(ocsvm, labelled, arguments, figure, text):
    ocsvm(f"{arguments} --out r")
    extensions = {path.suffix for path in Path("r/figures").glob(f"{figure}.*")}
    assert extensions == ({".png"} if arguments.startswith("run") else {".png", ".svg", ".pdf"})
    assert text in Path("r/report.html").read_text()


def test_boundary_figure_draws_far_row_at_edge(ocsvm, write_rows):
    rows = np.random.default_rng(0).standard_normal((300, 2))
    rows[0] = 1e6
    write_rows("rows.csv", rows)
    ocsvm("run rows.csv baselines=[] --out r --no-report")
    run = RunView(read_results(Path("r"), plots=True))
    axes = next(create_plane_figures(run, all_figures=False)).figure.axes[0]
    assert np.abs([*axes.get_xlim(), *axes.get_ylim()]).max() < 15
    assert "farther than shown" in axes.get_legend_handles_labels()[1]


@pytest.mark.parametrize("entry_count", [1, 4, 9])
def test_legend_fits_figure_and_lists_each_label_once(entry_count):
    figure, axes = style.create_figure("Title")
    labels = [f"WIDE NAME {index}" for index in range(entry_count)]
    for label in labels * 2:
        axes.plot([], [], label=label)
    style.add_legend(figure)
    (legend,) = figure.legends
    assert [text.get_text() for text in legend.get_texts()] == labels
    assert legend.get_window_extent().width <= figure.bbox.width


def test_report_without_cjk_font_warns(ocsvm, write_rows, labelled, monkeypatch):
    monkeypatch.setattr(fonts, "_list_font_families", lambda: [fonts.DEFAULT_FONT])
    write_rows("rows.csv", labelled[:, :1], ["温度"])
    assert "No installed font has the characters '度温'" in ocsvm("run rows.csv --out r").err
    assert "No installed font" in Path("r/report.html").read_text()


def test_fallback_fonts_cover_characters_missing_from_default():
    # Matplotlib bundles the STIX fonts, which have this script letter; U+0378 is unassigned.
    plain, other = Figure().text(0, 0, "aν"), Figure().text(0, 0, "aν\N{SCRIPT SMALL G}\u0378")
    assert fonts.apply_fallback_fonts(plain.figure) == set()
    assert fonts.apply_fallback_fonts(other.figure) == {"\u0378"}
    assert (len(plain.get_fontfamily()), len(other.get_fontfamily())) == (1, 2)


@pytest.mark.parametrize("row_count", [50, 1001, 12_345])
def test_thinning_keeps_every_isolated_extreme(row_count):
    values = np.random.default_rng(0).uniform(-1, 1, (2, row_count))
    spikes = np.arange(3, row_count, row_count // 7)
    values[0, spikes], values[1, spikes + 1 - 2 * (spikes + 1 == row_count)] = 9, -9
    values[:, 5:8] = np.nan
    selected = select_extreme_rows(list(values), 200)
    assert len(selected) <= 202
    assert set(np.flatnonzero((np.abs(values) == 9).any(axis=0))) <= set(selected)


def test_timeline_of_incompressible_rows_is_bounded_and_keeps_peak():
    row_count, random = 200_000, np.random.default_rng(0)
    times = np.datetime64("2020-01-01T00:00") + np.arange(row_count)
    scores = random.exponential(size=row_count)
    reasons = [random.bytes(200).hex() if score > 2 else None for score in scores]
    columns = {"date": times.astype(str), "score": scores, "p_value": np.exp(-scores)}
    frame = pl.DataFrame(columns | {"flag": scores > 2, "reason": reasons})
    plots = PlotData(signals={"x": random.normal(size=row_count)}).build_arrays()
    encoded = encode_timeline(RunView(Results({"data": {"dated": True}}, frame, {}, plots)))
    (entity,) = json.loads(gzip.decompress(b64decode(encoded)))["entities"]
    assert len(encoded) <= MAX_ENCODED_BYTES
    assert max(entity["scores"]) == pytest.approx(scores.max(), rel=1e-3)
    peak = entity["scores"].index(max(entity["scores"]))
    assert entity["timeSteps"][peak - 5 : peak + 5] == [60_000] * 10
    assert reasons[scores.argmax()] in entity["reasons"].values()


def test_price_of_one_ticker_has_no_flag_of_another(ocsvm, write_rows):
    returns = np.random.default_rng(0).normal(0, 0.01, (500, 2))
    returns[400, 0] = returns[450, 1] = -0.2
    dates = np.busday_offset("2020-01-01", np.arange(500)).astype(str)
    write_rows("wide.csv", 100 * np.exp(returns.cumsum(axis=0)), ["A Close", "B Close"], Date=dates)
    ocsvm("run wide.csv data.tickers=all --out r --no-report")
    run = RunView(read_results(Path("r"), plots=True))
    assert run.flags[[400, 450]].all()
    assert run.get_signal_flags("A Close")[[400, 450]].tolist() == [True, False]
    assert run.get_signal_flags("B Close")[[400, 450]].tolist() == [False, True]
    *pieces, flags = next(create_series_figures(run)).figure.axes[0].lines
    segments = {pair for piece in pieces for pair in pairwise(piece.get_xdata())}
    assert segments == set(pairwise(run.times))
    markers = flags.get_xdata()
    assert np.isin(run.times[[400, 450]], markers).tolist() == [True, False]
