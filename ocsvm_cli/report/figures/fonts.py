"""Finding installed fonts for the characters that Matplotlib's own font lacks, such as CJK."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from ocsvm_cli.formatting import quote_text

DEFAULT_FONT = "DejaVu Sans"
PLACEHOLDER_FONT = "Last Resort"
"""Matplotlib's font of placeholder boxes, which claims every character."""


def apply_fallback_fonts(figure: Figure) -> set[str]:
    """Add the installed fonts that the figure's text needs; return the characters that none has.

    Fonts are chosen by the characters that they contain, so no list of font names is needed.
    """
    for axes in figure.axes:
        axes.get_xticklabels(), axes.get_yticklabels()  # formats the tick labels
    texts = figure.findobj(Text)
    missing = {ord(c) for text in texts for c in text.get_text() if not c.isascii()}
    missing -= _read_code_points(DEFAULT_FONT)
    while missing:
        coverage = {name: missing & _read_code_points(name) for name in _list_font_families()}
        family = max(coverage, key=lambda name: len(coverage[name]))
        if not coverage[family]:
            break
        missing -= coverage[family]
        for text in texts:
            text.set_fontfamily([*text.get_fontfamily(), family])
    return set(map(chr, missing))


def describe_missing_characters(characters: set[str]) -> list[str]:
    """Return a warning, if there are `characters` that no installed font has."""
    warning = (
        f"No installed font has the characters {quote_text(''.join(sorted(characters)))}, so PNG "
        "and PDF figures show placeholders. Install one, such as Noto Sans CJK, delete the font "
        "list in Matplotlib's cache directory, and run `ocsvm report`."
    )
    return [warning] if characters else []


def _list_font_families() -> list[str]:
    """Return the installed families, sans-serif ones first, in a fixed order."""
    names = [n for n in font_manager.get_font_names() if not n.startswith(PLACEHOLDER_FONT)]
    return sorted(names, key=lambda name: ("Mono" in name, "Sans" not in name, name))


@cache
def _read_code_points(family: str) -> frozenset[int]:
    try:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        return frozenset(font_manager.get_font(path).get_charmap())
    except OSError, RuntimeError:  # a font file that FreeType cannot open
        return frozenset()
