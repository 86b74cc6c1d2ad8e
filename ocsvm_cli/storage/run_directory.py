"""The files of a run directory, and reading and writing them."""

import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from ocsvm_cli.arrays import Ints
from ocsvm_cli.errors import InputError
from ocsvm_cli.files import open_atomically, write_atomically
from ocsvm_cli.storage.schema.benchmark import SUMMARY_TABLE, BenchmarkSummary
from ocsvm_cli.storage.schema.scores import SCORE_COLUMN_TYPES
from ocsvm_cli.storage.schema.summary import RunSummary
from ocsvm_cli.storage.table_output import CONTROL, format_markdown, strip_formula_guards, write_csv
lazy from ocsvm_cli.storage import results_table
lazy from ocsvm_cli.storage.migrations import format1_run

FORMAT = 3
MANIFEST, CONFIG, SUMMARY, SCORES = "run.json", "config.yaml", "summary.json", "scores.csv"
MODEL, PLOTS, REPORT, SPLITS = "model.ocsvm", "plots.npz", "report.html", "splits.npz"
REVIEW = "review.csv"
TABLES, FIGURES, TRIALS = "tables", "figures", "trials"
TEXT_COLUMNS = (
    *("date", "reason", "kind", "error", "entity", "start", "end", "peak", "name"),
    *("protocol", "dataset", "detector", "other_detector", "columns"),
)
"""The columns of tables that are text even where every value looks like a number."""


class Input(BaseModel):
    """A file that a run has read."""

    name: str
    sha256: str | None
    """None for a stream."""


class Manifest(BaseModel):
    """Written first, to mark the directory as a run, and again last, to mark it as finished."""

    ocsvm_run_format: int = FORMAT
    finished: bool = False
    identity: str
    """A digest of the whole config, the data and the version."""
    inputs: list[Input]
    versions: dict[str, str]

    @property
    def has_swept_inputs(self) -> bool:
        """Whether `inputs` lists the files of sweeps too."""
        return self.ocsvm_run_format > 1


@dataclass(frozen=True)
class Results:
    """The contents of summary.json, scores.csv, tables/ and plots.npz."""

    summary: RunSummary
    scores: pl.DataFrame
    tables: dict[str, pl.DataFrame]
    plots: dict[str, Any] = field(default_factory=dict)
    """The arrays behind the figures."""


@dataclass(frozen=True)
class BenchmarkResults:
    """The contents of a benchmark's summary.json and tables/."""

    summary: BenchmarkSummary
    tables: dict[str, pl.DataFrame]


def write_manifest(directory: Path, manifest: Manifest) -> None:
    write_atomically(directory / MANIFEST, manifest.model_dump_json(indent=2) + "\n")


def read_manifest(directory: Path) -> Manifest:
    """Return the manifest of a run of this or an earlier format, finished or not."""
    path = directory / MANIFEST
    if not path.is_file():
        raise InputError(f"{directory} is not a run directory: it has no {MANIFEST}.")
    try:
        values = json.loads(path.read_bytes())
        if values["ocsvm_run_format"] <= FORMAT:
            return Manifest.model_validate(values)
    except ValueError, TypeError, KeyError, RecursionError:
        raise InputError(f"{directory} is not a run directory, or {path} is damaged.") from None
    raise InputError(f"{directory} was written by a newer ocsvm. Upgrade ocsvm to open it.")


def read_finished_manifest(directory: Path) -> Manifest:
    """Return the manifest, or raise `InputError` if the run has not finished."""
    manifest = read_manifest(directory)
    if not manifest.finished:
        raise InputError(
            f"The run in {directory} did not finish. Give its command again to resume."
        )
    return manifest


def write_rows(directory: Path, results: Results) -> None:
    """Write the files that grow with the number of rows."""
    _write_csv_file(directory / SCORES, results.scores)
    _write_arrays(directory / PLOTS, results.plots.items())


def write_review(directory: Path, frame: pl.DataFrame) -> None:
    """A repeated run keeps the file that is there, which may hold a reviewer's answers."""
    if not (directory / REVIEW).exists():
        _write_csv_file(directory / REVIEW, frame)


def write_benchmark_results(directory: Path, results: BenchmarkResults) -> None:
    """Write the tables. The Markdown and LaTeX of the summary have a paper's layout."""
    tables = results_table.build_results_tables(
        results.tables[SUMMARY_TABLE], results.summary["benchmark"]
    )
    latex = results_table.format_results_latex(tables)
    write_atomically(directory / TABLES / f"{SUMMARY_TABLE}.tex", latex)
    markdown = {SUMMARY_TABLE: results_table.format_results_markdown(tables)}
    write_tables_and_summary(directory, results, markdown)


def write_splits(directory: Path, arrays: Iterator[tuple[str, Ints]]) -> None:
    """Write the named `arrays` to splits.npz. Without any, write no file."""
    if first := next(arrays, None):
        _write_arrays(directory / SPLITS, chain([first], arrays))


def is_benchmark(directory: Path) -> bool:
    """Whether the run in `directory` is a benchmark, which has no scores and no model."""
    return "benchmark" in _read_summary(directory)


def read_results(directory: Path, *, plots: bool = False) -> Results:
    """Return the results of a run, with the arrays behind its figures if `plots`."""
    summary = _read_summary(directory)
    if "benchmark" in summary:
        raise InputError(
            f"{directory} is a benchmark, which stores no scores and no model. Use `ocsvm run` "
            "on one of its data sets."
        )
    with _report_read_errors(directory, directory / SCORES) as path:
        types = {name: SCORE_COLUMN_TYPES.get(name, str) for name in _read_header(path)}
        scores = _read_csv_file(path, types, infer_schema=False)
    results = Results(summary, scores, _read_tables(directory, summary["tables"], scores.columns))
    if plots:
        with _report_read_errors(directory, directory / PLOTS) as path, np.load(path) as arrays:
            results.plots.update(arrays)
    if read_manifest(directory).ocsvm_run_format == 1:
        format1_run.migrate_format1_tables(summary, results.tables)
        if plots:
            format1_run.migrate_format1_plots(summary, results.plots)
    return results


def read_unfinished_results(directory: Path, computed: Results) -> Results:
    """Return what `read_results` will, without reading the files of `write_rows`."""
    summary = _read_summary(directory)
    text = pl.col(pl.String).exclude("date")
    scores = computed.scores.with_columns(text.str.replace_all(CONTROL, "�"))
    tables = _read_tables(directory, summary["tables"], scores.columns)
    return Results(summary, scores, tables, computed.plots)


def read_benchmark_results(directory: Path) -> BenchmarkResults:
    """Return the results of a run for which `is_benchmark` is true."""
    summary = _read_summary(directory)
    return BenchmarkResults(summary, _read_tables(directory, summary["tables"], []))


def _write_arrays(path: Path, arrays: Iterable[tuple[str, Any]]) -> None:
    """Unlike `np.savez_compressed`, this holds one array at a time, and compresses quickly."""
    with (
        open_atomically(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, values in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values)


def _write_csv_file(path: Path, frame: pl.DataFrame) -> None:
    with open_atomically(path) as file:
        write_csv(frame, file)


def write_tables_and_summary(
    directory: Path, results: Results | BenchmarkResults, markdown: Mapping[str, str] = frozendict()
) -> None:
    for name, table in results.tables.items():
        _write_csv_file(directory / TABLES / f"{name}.csv", table)
        text = markdown.get(name) or format_markdown(table)
        write_atomically(directory / TABLES / f"{name}.md", text)
    summary = json.dumps(results.summary, indent=2, ensure_ascii=False)
    write_atomically(directory / SUMMARY, summary + "\n")


def _read_summary(directory: Path) -> Any:
    with _report_read_errors(directory, directory / SUMMARY) as path:
        summary = json.loads(path.read_bytes())
        summary["tables"] = [Path(name).name for name in summary["tables"]]
        return summary


def _read_tables(
    directory: Path, names: Iterable[str], score_columns: list[str]
) -> dict[str, pl.DataFrame]:
    tables = {}
    id_columns = [name for name in score_columns if name not in SCORE_COLUMN_TYPES]
    for name in names:
        with _report_read_errors(directory, directory / TABLES / f"{name}.csv") as path:
            header = _read_header(path)
            text_columns = (*TEXT_COLUMNS, *(id_columns if "row" in header else ()))
            types = {column: str for column in header if column in text_columns}
            tables[name] = _read_csv_file(path, types, infer_schema_length=None)
    return tables


def _read_header(path: Path) -> list[str]:
    with path.open("rb") as file:
        return pl.read_csv(file, n_rows=0, infer_schema=False).columns


def _read_csv_file(path: Path, types: Mapping[str, Any], **options: Any) -> pl.DataFrame:
    """Polars maps an open file into memory, and would treat a path as a pattern."""
    with path.open("rb") as file:
        return strip_formula_guards(pl.read_csv(file, schema_overrides=types, **options))


@contextmanager
def _report_read_errors(directory: Path, path: Path) -> Iterator[Path]:
    """Turn any failure to read `path` into an `InputError` that names it."""
    try:
        yield path
    except FileNotFoundError:
        remedy = f"`ocsvm run {directory / CONFIG}` repeats the whole run, in a new directory."
        raise InputError(f"{path} is missing. {remedy}") from None
    except Exception as error:  # JSON, Polars and NumPy raise many types
        raise InputError(f"{path} is damaged: {str(error)[:200]}") from error
