"""Rendering a template as one self-contained page."""

import hashlib
import re
from base64 import b64encode
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from ocsvm_cli.report.glossary import Glossary
from ocsvm_cli.report.summary_text import format_date
from ocsvm_cli.storage.table_output import format_cell

PLOTLY_SCRIPT = "plotly/package_data/plotly.min.js"
TIMELINE_SCRIPTS = ("chart.js", "timeline.js")
COMPARISON = re.compile(r"(\(nearest normal [^()]*\))(; |$)")


def render_template(name: str, *, with_timeline: bool = False, **context: object) -> str:
    """Return the page of `templates/NAME`, which extends base.html.

    The page's content security policy allows no network access, and no script but those inlined
    here: the entity picker, table sorting and, if `with_timeline`, plotly.js and the timeline.
    """
    scripts = [_read_asset("page.js"), _read_asset("tables.js")]
    if with_timeline:
        plotly_path = Path(str(distribution("plotly").locate_file(PLOTLY_SCRIPT)))
        scripts += [plotly_path.read_text(encoding="utf-8"), *map(_read_asset, TIMELINE_SCRIPTS)]
    template = create_environment().get_template(name)
    return template.render(
        stylesheet=Markup(_read_asset("page.css")),
        scripts=[Markup(script) for script in scripts],
        script_hashes=[_encode_base64(hashlib.sha256(s.encode()).digest()) for s in scripts],
        glossary=Glossary(),
        **context,
    )


@cache
def create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ocsvm_cli.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": _encode_base64, "cell": format_cell, "date": format_date}
    environment.filters |= {"reason": _mark_up_reason, "dates": _mark_up_dates}
    return environment


def _mark_up_reason(reason: str) -> Markup:
    """Return `reason` as HTML with a line for each clause, and each comparison subdued."""
    text = COMPARISON.sub(r'<span class="comparison">\1</span>\2', str(_mark_up_dates(reason)))
    return Markup(text.replace("</span>; ", "</span><br>"))


def _mark_up_dates(text: str) -> Markup:
    """Return `text` as HTML in which no line breaks within a date."""
    return Markup(re.sub(r"\d{4}-\d\d-\d\d", r"<time>\g<0></time>", str(escape(text))))


def _read_asset(name: str) -> str:
    return files("ocsvm_cli.report").joinpath("templates", name).read_text(encoding="utf-8")


def _encode_base64(content: bytes) -> str:
    return b64encode(content).decode()
