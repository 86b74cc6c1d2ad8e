"""Weka's ARFF: attribute declarations, then rows of cells between commas or tabs.

`scipy.io.arff` rejects string attributes and non-ASCII levels, so Polars parses the rows.
"""

import re
from collections.abc import Iterator
from itertools import chain

from ocsvm_cli.errors import InputError
from ocsvm_cli.readers.delimited import split_cells
from ocsvm_cli.readers.raw_table import RawTable, TextChunk, create_column_names

_ATTRIBUTE = r"""(?im)^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))\s*(\{?)"""
_COMMENT = r"""(?m)^((?:[^'"%\n]|(?<=\S)%|'[^'\n]*'|"[^"\n]*")*+)%.*"""


def read_arff(source: str, chunks: Iterator[TextChunk]) -> Iterator[RawTable]:
    """Yield a raw table for each chunk of the @data section. A nominal attribute is a category."""
    header, *data = re.split(r"(?im)^[ \t]*@data[ \t]*$", next(chunks).text, maxsplit=1)
    attributes = re.findall(_ATTRIBUTE, header)
    names = create_column_names(source, ["".join(groups[:3]) for groups in attributes])
    nominal = {name for name, groups in zip(names, attributes, strict=True) if groups[3]}
    if not data or not names or data[0].lstrip().startswith("{"):
        raise InputError(f"{source}: ARFF needs @attribute lines and dense rows below @data.")
    quote, later = "'" if "'" in data[0] else '"', ((c.text, c.lines.start) for c in chunks)
    for chunk, first_line in chain([(data[0], header.count("\n") + 1)], later):
        text = chunk.replace(f"\\{quote}", 2 * quote)
        text = re.sub(r"(?m)[ \t]+$", "", re.sub(_COMMENT, r"\1", text) if "%" in text else text)
        separator = "\t" if text.count("\t") > text.count(",") else ","
        text = re.sub(f",[ \t]+{quote}", f",{quote}", text)
        block = split_cells(text.encode(), separator, len(names), first_line, quote)
        for line in block.line_numbers[block.widths != len(names)][:1]:
            raise InputError(f"{source}, line {line} does not have {len(names)} attributes.")
        columns, lines = dict(zip(names, block.frame, strict=False)), block.line_numbers
        yield RawTable(source, columns, lines, "ARFF", "line", decimal="point", categories=nominal)
