"""Saving figures as PNG, SVG and PDF, with one layout pass and reproducible bytes."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.text import Text

from ocsvm_cli.files import write_atomically
from ocsvm_cli.formatting import quote_text
from ocsvm_cli.progress import Progress
from ocsvm_cli.report.fonts import find_fallback_fonts
from ocsvm_cli.report.style import CaptionedFigure, build_rc_params, create_figure
from ocsvm_cli.storage.run_directory import FIGURES

OMITTED_METADATA = {
    "png": ("Software",),
    "pdf": ("CreationDate", "Creator", "Producer"),
    "svg": ("Date", "Creator"),
}
"""By format: the fields that would hold the time or a version."""
PNG_OPTIONS = {"compress_level": 3}


@dataclass(frozen=True)
class SavedFigure:
    """A figure after it was written to `figures/`."""

    source: CaptionedFigure
    png: bytes
    missing_characters: str
    """The characters that no installed font has; PNG and PDF show a placeholder for each."""


def save_figures(
    figures: Iterable[CaptionedFigure],
    run_directory: Path,
    progress: Progress,
    *,
    all_formats: bool = False,
) -> list[SavedFigure]:
    """Write each figure to `run_directory`/figures as PNG or, with `all_formats`, in every format.

    `figures` must be lazy, such as a generator: the shared style applies only to figures that are
    created during this call.
    """
    extensions = [*OMITTED_METADATA] if all_formats else ["png"]
    with _use_style():
        created, saved = list(figures), []
        for index, figure in enumerate(created):
            progress("Drawing", index / len(created))
            saved.append(_save_figure(figure, run_directory / FIGURES, extensions))
        return saved


def describe_missing_fonts(figures: Iterable[SavedFigure]) -> list[str]:
    """Return a warning if some characters of `figures` are in no installed font."""
    characters = "".join(sorted({c for figure in figures for c in figure.missing_characters}))
    if not characters:
        return []
    return [
        f"No installed font has the characters {quote_text(characters)}, so PNG and PDF figures "
        "show placeholders. Install one, such as Noto Sans CJK, delete the font list in "
        "Matplotlib's cache directory, and run `ocsvm report`."
    ]


def load_backends() -> None:
    """Render a small figure as PNG, which imports the backend and loads the fonts."""
    with _use_style():
        _render_formats(create_figure("Aa", "", "", (1, 1))[0], ["png"])


@contextmanager
def _use_style() -> Iterator[None]:
    """Apply the shared style, whatever the user's matplotlibrc says."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    # Matplotlib warns once for each missing glyph; `describe_missing_fonts` reports them together.
    with (
        matplotlib.style.context("default"),
        matplotlib.rc_context(build_rc_params()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def _render_formats(figure: Figure, extensions: list[str]) -> dict[str, bytes]:
    if engine := figure.get_layout_engine():  # `savefig` would repeat the layout for each format
        engine.execute(figure)
    figure.set_layout_engine(None)
    contents = {}
    for extension in extensions:
        buffer, metadata = io.BytesIO(), dict.fromkeys(OMITTED_METADATA[extension])
        options: dict[str, Any] = {"pil_kwargs": PNG_OPTIONS} if extension == "png" else {}
        figure.savefig(buffer, format=extension, metadata=metadata, **options)
        contents[extension] = buffer.getvalue()
    return contents


def _save_figure(captioned: CaptionedFigure, directory: Path, extensions: list[str]) -> SavedFigure:
    figure = captioned.figure
    missing_characters = _apply_fallback_fonts(figure)
    contents = _render_formats(figure, extensions)
    for extension, content in contents.items():
        write_atomically(directory / f"{captioned.name}.{extension}", content)
    return SavedFigure(captioned, contents["png"], missing_characters)


def _apply_fallback_fonts(figure: Figure) -> str:
    """Add the installed fonts that the figure's text needs; return the characters that none has."""
    for axes in figure.axes:
        axes.get_xticklabels(), axes.get_yticklabels()  # formats the tick labels
    texts = figure.findobj(Text)
    families, missing = find_fallback_fonts("".join(text.get_text() for text in texts))
    for text in texts if families else ():
        text.set_fontfamily([*text.get_fontfamily(), *families])
    return missing
