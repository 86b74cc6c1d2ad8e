"""A benchmark's results as a paper prints them: data sets down, detectors across."""

import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from ocsvm_cli.formatting import format_count
from ocsvm_cli.storage.schema.benchmark import MEAN_ROW, BenchmarkDetails
from ocsvm_cli.storage.table_output import escape_markdown, format_markdown_rows

METRIC_TITLES = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "precision_at_k": "Precision at k",
    "precision": "Precision",
    "recall": "Recall",
    "vus_pr": "VUS-PR",
}
LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεημνρστ"},
}
LATEX_ACCENTS = frozenset("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327")
LATEX_TEMPLATE = r"""% \input this file in a table environment, or compile it alone for a preview.
% It uses the rules of the package booktabs if that is loaded.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\ocsvmoutput#1{#1}%
\else
  \documentclass{article}\IfFileExists{booktabs.sty}{\usepackage{booktabs}}{}\begin{document}
  \def\ocsvmoutput#1{\setbox0\vbox{\hbox{#1}}\hoffset=-0.8in \voffset=-0.8in
    \ifdefined\pdfpagewidth
      \pdfpagewidth=\dimexpr\wd0+0.4in\relax \pdfpageheight=\dimexpr\ht0+\dp0+0.4in\relax\fi
    \shipout\box0 \end{document}}%
\fi
\ocsvmoutput{{\providecommand\toprule{\hline}\providecommand\midrule{\hline}%
\providecommand\bottomrule{\hline}%
TABULAR}}%
"""


class TableCell(NamedTuple):
    text: str
    is_best: bool = False
    value: float | None = None


@dataclass(frozen=True)
class ResultsTable:
    """The table of one protocol. Each row starts with its label."""

    title: str
    header: list[str]
    dataset_rows: list[list[TableCell]]
    mean_rows: list[list[TableCell]]
    """The mean over the ranked data sets, and the mean rank."""

    @property
    def rows(self) -> list[list[TableCell]]:
        return [*self.dataset_rows, *self.mean_rows]


def group_by_protocol(table: pl.DataFrame) -> dict[str | None, pl.DataFrame]:
    """Return the rows of a benchmark's table by protocol; under None if it has no protocols."""
    if "protocol" not in table.columns:
        return {None: table}
    groups = table.group_by("protocol", maintain_order=True)
    return {protocol: group.drop("protocol") for (protocol,), group in groups}


def build_results_tables(summary: pl.DataFrame, details: BenchmarkDetails) -> list[ResultsTable]:
    """Return a table for each protocol of `summary`, the table `benchmark_summary`."""
    metric, seed_count = details["metric"], len(details["seeds"])
    title = f"{METRIC_TITLES[metric]} in percent"
    if seed_count > 1:
        title += f", mean ± 95% interval over {format_count(seed_count, 'seed')}"
    tables = []
    for protocol, rows in group_by_protocol(summary).items():
        body = [
            [TableCell(str(dataset)), *_format_metric_cells(group, metric)]
            for (dataset,), group in rows.group_by("dataset", maintain_order=True)
        ]
        ranks = rows.filter(dataset=MEAN_ROW)["mean_rank"]
        rank_cells = [
            TableCell("n/a")
            if rank is None
            else TableCell(f"{rank:.2f}", rank == ranks.min(), rank)
            for rank in ranks
        ]
        tables.append(
            ResultsTable(
                title=title if protocol is None else f"{protocol}: {title}",
                header=["data set", *details["detectors"]],
                dataset_rows=body[:-1],
                mean_rows=[body[-1], [TableCell("mean rank"), *rank_cells]],
            )
        )
    return tables


def format_results_markdown(tables: list[ResultsTable]) -> str:
    """Return `tables` as Markdown, with the best value of each row in bold."""

    def format_cell(cell: TableCell) -> str:
        return f"**{cell.text}**" if cell.is_best else escape_markdown(cell.text)

    return "\n".join(
        f"{escape_markdown(table.title)}\n\n"
        + format_markdown_rows(
            [*map(escape_markdown, table.header)], [[*map(format_cell, row)] for row in table.rows]
        )
        for table in tables
    )


def format_results_latex(tables: list[ResultsTable]) -> str:
    """Return `tables` as one LaTeX tabular, which compiles alone and inside a document."""

    def format_row(cells: list[TableCell]) -> str:
        texts = (
            rf"\textbf{{{escape_latex(text)}}}" if is_best else escape_latex(text)
            for text, is_best, _ in cells
        )
        return " & ".join(texts) + r" \\"

    column_count = len(tables[0].header)
    lines = [rf"\begin{{tabular}}{{l{'r' * (column_count - 1)}}}"]
    for index, table in enumerate(tables):
        lines += [
            r"\midrule" if index else r"\toprule",
            rf"\multicolumn{{{column_count}}}{{l}}{{{escape_latex(table.title)}}} \\",
            format_row([*map(TableCell, table.header)]),
            r"\midrule",
            *map(format_row, table.dataset_rows),
            r"\midrule",
            *map(format_row, table.mean_rows),
        ]
    lines += [r"\bottomrule", r"\end{tabular}"]
    return LATEX_TEMPLATE.replace("TABULAR", "\n".join(lines))


def escape_latex(text: str) -> str:
    """Return `text` as literal LaTeX. A character that pdflatex lacks becomes its code point."""
    return "".join(map(_escape_latex_character, unicodedata.normalize("NFC", text)))


def _escape_latex_character(character: str) -> str:
    if character in LATEX_ESCAPES:
        return LATEX_ESCAPES[character]
    base, *marks = list(unicodedata.normalize("NFD", character))
    is_latin = ord(character) < 0x17F and base.isascii() and LATEX_ACCENTS.issuperset(marks)
    if (is_latin and base.isprintable()) or character in "ßæÆøØłŁ":
        return character
    return f"{{[U+{ord(character):04X}]}}"


def _format_metric_cells(rows: pl.DataFrame, metric: str) -> list[TableCell]:
    """Return a cell for each detector. Values that print as the best are marked as the best."""
    values = rows.select(metric, f"{metric}_half_width").rows()
    best = max((round(100 * mean, 1) for mean, _ in values if mean is not None), default=None)
    cells = []
    for mean, half_width in values:
        if mean is None:
            cells.append(TableCell("n/a" if rows["dataset"][0] == MEAN_ROW else "failed"))
        else:
            interval = "" if half_width is None else f" ± {100 * half_width:.1f}"
            cells.append(
                TableCell(f"{100 * mean:.1f}{interval}", round(100 * mean, 1) == best, mean)
            )
    return cells
