"""Saving figures as PNG, SVG and PDF, with one layout pass and reproducible bytes."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from ocsvm_cli.files import write_atomically
from ocsvm_cli.progress import Progress
from ocsvm_cli.report.figures import fonts, style
from ocsvm_cli.storage.run_directory import FIGURES

FORMAT_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None, "Creator": None, "Producer": None}},
    "svg": {"metadata": {"Date": None, "Creator": None}},
}
"""The keywords of `savefig`. The omitted metadata would hold the time or a version."""


def save_figures(
    figures: Iterable[style.CaptionedFigure],
    directory: Path,
    progress: Progress,
    *,
    all_formats: bool = False,
) -> tuple[list[style.CaptionedFigure], list[str]]:
    """Write `figures` to the run `directory`, as PNG or in `all_formats`; return any warnings too.

    `figures` must be lazy, such as a generator: the shared style applies only to figures that are
    created during this call.
    """
    with _use_style():
        created, missing_characters = list(figures), set[str]()
        for index, captioned in enumerate(created):
            progress("Drawing", index / len(created))
            style.add_legend(captioned.figure)
            missing_characters |= fonts.apply_fallback_fonts(captioned.figure)
            contents = _render_formats(captioned.figure, FORMAT_OPTIONS if all_formats else ["png"])
            for extension, content in contents.items():
                write_atomically(directory / FIGURES / f"{captioned.name}.{extension}", content)
            captioned.png = contents["png"]
    return created, fonts.describe_missing_characters(missing_characters)


def load_backend() -> None:
    """Render a small figure as PNG, which imports the backend and loads the fonts."""
    with _use_style():
        _render_formats(style.create_figure("Aa", size=(1, 1))[0], ["png"])


@contextmanager
def _use_style() -> Iterator[None]:
    """Apply the shared style, whatever the user's matplotlibrc says."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    # Matplotlib warns once for each missing glyph; `save_figures` reports them together.
    with (
        matplotlib.style.context(["default", style.RC_PARAMS]),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def _render_formats(figure: Figure, extensions: Iterable[str]) -> dict[str, bytes]:
    if engine := figure.get_layout_engine():  # `savefig` would repeat the layout for each format
        engine.execute(figure)
    figure.set_layout_engine(None)
    buffers = {extension: io.BytesIO() for extension in extensions}
    for extension, buffer in buffers.items():
        figure.savefig(buffer, format=extension, **FORMAT_OPTIONS[extension])
    return {extension: buffer.getvalue() for extension, buffer in buffers.items()}
