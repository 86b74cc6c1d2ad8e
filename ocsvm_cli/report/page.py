"""Rendering a run directory's figures and report.html."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ocsvm_cli.files import write_atomically
from ocsvm_cli.progress import Progress
from ocsvm_cli.report import findings, summary_text
from ocsvm_cli.report.backend import import_matplotlib
from ocsvm_cli.report.html import create_environment, render_template
from ocsvm_cli.report.run_tables import build_page_tables
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.timeline import MAX_ENTITIES, encode_timeline
from ocsvm_cli.storage import run_directory as files
lazy from ocsvm_cli.report.benchmark_figures import create_benchmark_figures
lazy from ocsvm_cli.report.benchmark_text import (
    build_display_tables,
    describe_benchmark,
    describe_friedman_tests,
)
lazy from ocsvm_cli.report.figure_files import (
    SavedFigure,
    describe_missing_fonts,
    load_backends,
    save_figures,
)
lazy from ocsvm_cli.report.heat_map import plot_heat_map
lazy from ocsvm_cli.report.plane_figures import create_plane_figures
lazy from ocsvm_cli.report.score_figures import create_score_figures
lazy from ocsvm_cli.report.style import CaptionedFigure
lazy from ocsvm_cli.report.sweep_figures import create_sweep_figures
lazy from ocsvm_cli.report.time_figures import create_time_figures

FIGURE_SECTIONS = {
    **dict.fromkeys(("price", "signals", "score_over_time"), "timeline"),
    **dict.fromkeys(("roc", "precision_recall"), "metrics"),
    **dict.fromkeys(("trace", "nu_property"), "diagnostics"),
    "entities": "entities",
}
"""Figures of sweeps go to the section "sweeps", and all others to "overview"."""


def render_report(directory: Path, progress: Progress, *, all_formats: bool = False) -> list[str]:
    """Write figures/ and report.html from the files of `directory` alone; return any warnings.

    The page needs only PNG files. Sweeps and benchmarks, which go into papers, always get
    `all_formats`.
    """
    import_matplotlib()
    if files.is_benchmark(directory):
        results = files.read_benchmark_results(directory)
        created = create_benchmark_figures(results)
        figures = save_figures(created, directory, progress, all_formats=True)
        page = render_template(
            "benchmark.html",
            summary=results.summary,
            sentences=describe_benchmark(results),
            tests=describe_friedman_tests(results),
            tables=build_display_tables(results),
            figures=figures,
            figure_notes=describe_missing_fonts(figures),
            manifest=files.read_manifest(directory),
        )
    else:
        run = RunView(files.read_results(directory, plots=True))
        all_formats |= bool(run.summary["sweeps"])
        created = _create_figures(run, all_figures=all_formats)
        figures = save_figures(created, directory, progress, all_formats=all_formats)
        page = _render_run_page(run, directory, figures)
    write_atomically(directory / files.REPORT, page)
    return describe_missing_fonts(figures)


def prepare_renderer() -> None:
    """Do the part of `render_report` that needs no data: imports, fonts and templates."""
    import_matplotlib()
    load_backends()
    for name in ("base.html", "macros.html", "findings.html", "report.html"):
        create_environment().get_template(name)


def _create_figures(run: RunView, *, all_figures: bool) -> Iterator[CaptionedFigure]:
    yield from create_time_figures(run)
    if run.has_entities and run.is_time_series and run.data["n_scored"]:
        yield plot_heat_map(run)
    yield from create_plane_figures(run, all_figures=all_figures)
    yield from create_score_figures(run)
    if run.summary["sweeps"] or run.summary["threshold"]["rule"] == "boundary":
        yield from create_sweep_figures(run.results)


def _render_run_page(run: RunView, directory: Path, figures: list[SavedFigure]) -> str:
    has_timeline = run.is_time_series and run.data["n_scored"] > 0
    figures_by_section: defaultdict[str, list[SavedFigure]] = defaultdict(list)
    for figure in figures:
        name = figure.source.name
        default = "sweeps" if name.startswith("sweep_") else "overview"
        if name != "score_maps" or len(run.data["features"]) == 2:
            figures_by_section[FIGURE_SECTIONS.get(name, default)].append(figure)
    return render_template(
        "report.html",
        with_timeline=has_timeline,
        run=run,
        summary=run.summary,
        findings=findings,
        summary_text=summary_text,
        timeline=encode_timeline(run) if has_timeline else None,
        entities=list(run.entity_slices)[:MAX_ENTITIES] if run.has_entities else [],
        figures=figures_by_section,
        figure_notes=describe_missing_fonts(figures),
        tables=build_page_tables(run),
        has_review=(directory / files.REVIEW).exists(),
        manifest=files.read_manifest(directory),
    )
