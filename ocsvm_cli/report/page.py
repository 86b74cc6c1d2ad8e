"""Rendering a run directory's figures, and report.html as one self-contained page."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from pathlib import Path
lazy from importlib.metadata import distribution

lazy from jinja2 import Environment, FileSystemLoader, StrictUndefined
lazy from markupsafe import Markup, escape

from ocsvm_cli.errors import InputError
from ocsvm_cli.files import write_atomically
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.report import findings, summary_text
from ocsvm_cli.report.glossary import Glossary
from ocsvm_cli.report.run_tables import build_page_tables, group_by_section
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.storage import run_directory as files
from ocsvm_cli.storage.table_output import format_cell
lazy from ocsvm_cli.report import benchmark_text, timeline
lazy from ocsvm_cli.report.figures import benchmark, plane, saving, scores, series, style, sweeps
lazy from ocsvm_cli.report.figures.explanation import create_explanation_figure
lazy from ocsvm_cli.storage.schema.explanation import Explanation

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
PLOTLY_SCRIPT = "plotly/package_data/plotly.min.js"
COMPARISON = re.compile(r"(\(nearest normal [^()]*\))(; |$)")


def render_report(
    directory: Path,
    progress: Progress = skip_progress,
    computed: files.Results | None = None,
    *,
    all_formats: bool = False,
) -> list[str]:
    """Write figures/ and report.html from the files of `directory`; return any warnings.

    The rows of `computed` stand for those files that a run is still writing. The page needs only
    PNG files; sweeps and benchmarks, which go into papers, always get `all_formats`.
    """
    if files.is_benchmark(directory):
        return _render_benchmark_report(directory, progress)
    if computed is None:
        run = RunView(files.read_results(directory, plots=True))
    else:
        run = RunView(files.read_unfinished_results(directory, computed))
    all_formats |= bool(run.summary["sweeps"])
    has_timeline = run.is_time_series and run.data["n_scored"] > 0
    created = _create_figures(run, has_timeline=has_timeline, all_figures=all_formats)
    figures, warnings = saving.save_figures(created, directory, progress, all_formats=all_formats)
    if len(run.data["features"]) != 2:  # so that `ocsvm report` gives the same page as the run
        figures = [figure for figure in figures if figure.name != "score_maps"]
    _write_page(
        directory,
        "report.html",
        run=run,
        summary=run.summary,
        timeline=timeline.encode_timeline(run) if has_timeline else None,
        entities=list(run.entity_slices)[: timeline.MAX_ENTITIES] if run.has_entities else [],
        figures=group_by_section(figures),
        figure_notes=warnings,
        tables=group_by_section(build_page_tables(run)),
        has_review=(directory / files.REVIEW).exists(),
    )
    return warnings


def render_explanation(
    directory: Path, results: files.Results, explanation: Explanation, row_index: int
) -> tuple[Path | None, list[str]]:
    """Write the figure of `ocsvm explain`; return its path, if there is one, and any warnings."""
    created = create_explanation_figure(RunView(results), explanation, row_index)
    try:
        saved, warnings = saving.save_figures(created, directory, skip_progress)
    except InputError as error:  # a read-only run directory
        return None, [str(error)]
    return (directory / files.FIGURES / f"{saved[0].name}.png" if saved else None), warnings


def prepare_renderer() -> None:
    """Do the part of `render_report` that needs no data: imports, fonts and templates."""
    saving.load_backend()
    for name in ("base.html", "macros.html", "findings.html", "report.html"):
        _create_environment().get_template(name)


def _create_figures(
    run: RunView, *, has_timeline: bool, all_figures: bool
) -> Iterator[style.CaptionedFigure]:
    if has_timeline:
        yield from series.create_series_figures(run)
    yield from plane.create_plane_figures(run, all_figures=all_figures)
    yield from scores.create_score_figures(run)
    if run.summary["sweeps"] or run.summary["threshold"]["rule"] == "boundary":
        yield from sweeps.create_sweep_figures(run.results)


def _render_benchmark_report(directory: Path, progress: Progress) -> list[str]:
    results = files.read_benchmark_results(directory)
    created = benchmark.create_benchmark_figures(results)
    figures, warnings = saving.save_figures(created, directory, progress, all_formats=True)
    _write_page(
        directory,
        "benchmark.html",
        summary=results.summary,
        sentences=benchmark_text.describe_benchmark(results),
        tests=benchmark_text.describe_friedman_tests(results),
        tables=benchmark_text.build_display_tables(results),
        figures=figures,
        figure_notes=warnings,
    )
    return warnings


def _write_page(directory: Path, template_name: str, **context: object) -> None:
    """The page's content security policy allows no network access, and only the inlined scripts."""
    paths = [TEMPLATE_DIRECTORY / "page.js", TEMPLATE_DIRECTORY / "tables.js"]
    if context.get("timeline"):
        plotly_path = Path(str(distribution("plotly").locate_file(PLOTLY_SCRIPT)))
        paths += [plotly_path, TEMPLATE_DIRECTORY / "chart.js", TEMPLATE_DIRECTORY / "timeline.js"]
    scripts = [path.read_text(encoding="utf-8") for path in paths]
    template = _create_environment().get_template(template_name)
    page = template.render(
        context,
        scripts=scripts,
        script_digests=[hashlib.sha256(script.encode()).digest() for script in scripts],
        stylesheet=(TEMPLATE_DIRECTORY / "page.css").read_text(encoding="utf-8"),
        manifest=files.read_manifest(directory),
        glossary=Glossary(),
    )
    write_atomically(directory / files.REPORT, page)


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"findings": findings, "summary_text": summary_text}
    environment.filters |= {"reason": _mark_up_reason, "dates": _mark_up_dates, "cell": format_cell}
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    return environment


def _mark_up_reason(reason: str) -> Markup:
    """Return `reason` as HTML with a line for each clause, and each comparison subdued."""
    text = COMPARISON.sub(r'<span class="comparison">\1</span>\2', str(_mark_up_dates(reason)))
    return Markup(text.replace("</span>; ", "</span><br>"))


def _mark_up_dates(text: str) -> Markup:
    """Return `text` as HTML in which no line breaks within a date."""
    return Markup(re.sub(r"\d{4}-\d\d-\d\d", r"<time>\g<0></time>", str(escape(text))))
