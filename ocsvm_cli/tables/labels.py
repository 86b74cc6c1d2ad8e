"""Which column is the label, and which rows it marks as anomalies."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from ocsvm_cli import column_names
from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.column_names import create_name_set, normalize_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.readers.cell_syntax import MISSING_MARKERS
from ocsvm_cli.readers.raw_table import RawTable, map_cells
from ocsvm_cli.tables.table import Table

MAX_CLASSES = 100
MIN_SECOND_LABEL_ROWS = 5
"""Fewer anomalies may coincide with a rare flag by chance."""
_ANOMALOUS = create_name_set(
    "1 true t yes y anomaly anomalous anomalie abnormal outlier o fraud attack bad fault faulty "
    "failure novel malicious positive wahr"
)
_NORMAL_NAMES = create_name_set("normal nominal inlier benign")
_NORMAL = _NORMAL_NAMES | create_name_set(
    "0 false f no n ok good regular legit healthy negative falsch"
)


def _normalize_class(cell: str) -> str:
    """Return one spelling for each class, so that `+1`, `1.0` and `1` agree; "" if unknown."""
    plain = unicodedata.normalize("NFKC", cell).strip("'\" ").lower()
    if plain in MISSING_MARKERS and plain != "none":
        return ""
    try:
        return f"{float(plain.replace('−', '-').replace(',', '.')) + 0.0:.15g}"
    except ValueError:
        return plain.removesuffix(".")


def _list_classes(raw: RawTable, name: str) -> set[str]:
    return set(map_cells(raw.columns[name].unique(), _normalize_class)) - {""}


def _mark_classes(cells: pl.Series, classes: Collection[str]) -> Floats:
    """Return 1 for a cell of one of `classes`, 0 for one of another class, and NaN if unknown."""

    def mark_cell(cell: str) -> float:
        return float(name in classes) if (name := _normalize_class(cell)) else np.nan

    return map_cells(cells, mark_cell, pl.Float64).to_numpy(writable=True)


def _is_label_column(raw: RawTable, name: str, *, known_classes_only: bool = True) -> bool:
    """Return whether a column has at most two classes, or one called normal among others."""
    if raw.columns[name].n_unique() > MAX_CLASSES:
        return False
    classes = _list_classes(raw, name)
    if classes <= _ANOMALOUS | _NORMAL | {"-1"} and not {"0", "1", "-1"} <= classes:
        return bool(classes) or not known_classes_only
    return (len(classes) == 2 and not known_classes_only) or bool(classes & _NORMAL_NAMES)


def find_label(raw: RawTable, names: list[str], texts: set[str]) -> list[str]:
    """Return the label column among `names`, if there is one."""
    for known_names in (column_names.LABELS, column_names.AMBIGUOUS_LABEL_NAMES):
        # Any column of a few rows may have just two values.
        is_strict = known_names is not column_names.LABELS and len(raw) < 10
        for name in (name for name in names if normalize_name(name) in known_names):
            if _is_label_column(raw, name, known_classes_only=is_strict):
                return [name]
    flags = [n for n in names if column_names.has_label_word(n) and raw.columns[n].n_unique() == 2]
    flags = [name for name in flags if _is_label_column(raw, name)]
    # Of several, the label is the one that covers the others.
    others = {name: [other for other in flags if other != name] for name in flags}
    flags = [name for name in flags if find_second_labels(raw, others[name], name) == others[name]]
    if len(flags) == 1:
        return flags
    if raw.has_header:
        return []
    # Without a header, it is a last column of class words, or one of `normal` and kinds of anomaly.
    for name in (name for name in names[::-1] if name in texts and _is_label_column(raw, name)):
        classes = _list_classes(raw, name)
        if name == names[-1] or (classes & _NORMAL_NAMES and not classes & {"low", "high"}):
            return [name]
    return []


def find_second_labels(raw: RawTable, names: list[str], label: str) -> list[str]:
    """Return the columns that repeat `label`: its kinds beside `normal`, or 0/1 failure modes.

    A mode is on only in the rarest class, the anomalies. Together, the modes must cover most of
    them: a rare symptom alone is a feature.
    """
    labels = raw.get_text(label)
    kinds = []
    modes: dict[str, Bools] = {}
    is_rare = (labels == labels.alias("").value_counts(sort=True)[-1, 0]).to_numpy()
    is_rare = is_rare & (_mark_classes(labels, _NORMAL) == 0) & (is_rare.mean() <= 0.5)
    for name in (name for name in names if raw.columns[name][:999].n_unique() <= MAX_CLASSES):
        cells = raw.columns[name]
        if not raw.is_plain(name) and (is_normal := _mark_classes(cells, _NORMAL_NAMES) == 1).any():
            if np.array_equal(is_normal, labels == labels[int(is_normal.argmax())]):
                kinds.append(name)
        elif raw.has_header and cells.drop_nulls().n_unique() == 2:
            is_on = _mark_classes(cells, _ANOMALOUS) == 1
            if is_on.any() and is_rare[is_on].all():
                modes[name] = is_on
    covered_count = np.any(list(modes.values()), axis=0).sum()
    is_covered = covered_count >= max(MIN_SECOND_LABEL_ROWS, is_rare.sum() / 2)
    return [name for name in names if name in kinds or (is_covered and name in modes)]


def is_review_column(raw: RawTable, name: str) -> bool:
    """Return whether a column is named and filled as the `confirmed` of a review.csv is."""
    return normalize_name(name) == "confirmed" and _is_label_column(raw, name)


def parse_confirmed(raw: RawTable, name: str) -> Floats:
    """Return the column `data.confirmed` as 1, 0 or NaN."""
    is_unknown = _mark_classes(raw.columns[name], _ANOMALOUS | _NORMAL) == 0
    for index in np.flatnonzero(is_unknown).tolist():
        expected = "1 (a confirmed anomaly), 0 (a confirmed normal row) or an empty cell"
        problem = f"data.confirmed expects {expected}, not {quote_text(raw.get_text(name)[index])}."
        raise raw.create_cell_error(index, name, problem)
    return _mark_classes(raw.columns[name], _ANOMALOUS)


def _select_anomaly_classes(counts: Counter[str], blank_count: int) -> tuple[list[str], str] | None:
    """Return the anomaly classes, and the reason if it is not their names."""
    classes = set(counts)
    if len(classes) == 1 and not classes & _NORMAL and counts.total() < blank_count:
        return [*classes], ", and blank means unknown. To learn from it, name it in data.confirmed"
    if classes <= {"1"} or classes == {"-1"}:
        return ["1" if "-1" in classes else "-1"], ", and no row has it"
    if classes <= {"0", "1"}:
        return ["1"], ""
    if classes <= _ANOMALOUS | _NORMAL or (len(classes) == 2 and classes & _ANOMALOUS - {"1"}):
        return sorted(classes & _ANOMALOUS), ""
    # Beside "normal" and "anomaly", a third value is more likely a typo than a kind of anomaly.
    has_kinds = classes & _NORMAL_NAMES and not classes & {"anomaly", "outlier", "abnormal"}
    if has_kinds or (len(classes) == 2 and classes & _NORMAL):
        return sorted(classes - _NORMAL), ""
    if len(classes) == 2 and len(set(counts.values())) == 2:
        return [min(counts, key=counts.__getitem__)], ", as the rarer class"
    return None


def assign_labels(tables: list[Table], config: DataConfig, *, is_scoring: bool) -> list[Table]:
    """Return the tables with their `label_cells` as labels, by one decision for all of them.

    When scoring, `data.anomaly_label` is only a hint, and unclear labels are ignored.
    """
    columns = {table: table.label_cells for table in tables if table.label_cells is not None}
    if not columns:
        return tables
    classes = {t: map_cells(cells, _normalize_class).to_list() for t, cells in columns.items()}
    counts = Counter(chain(*classes.values()))
    blank_count = counts.pop("", 0)
    first, cells = next(iter(columns.items()))
    subject = f"{first.source}: {quote_text(cells.name)}"
    problem = f"{subject} has the values {format_list(sorted(counts))}"
    given = config.anomaly_label and _normalize_class(config.anomaly_label)
    if given and given not in counts and (len(counts) > 1 or set(counts) & _ANOMALOUS - {"1"}):
        if not is_scoring:
            raise InputError(f"{problem}, but data.anomaly_label is {quote_text(given)}.")
        given = None
    selection = ([given], "") if given else _select_anomaly_classes(counts, blank_count)
    if selection is None:
        message = f"{problem}. Set data.anomaly_label to the one that means anomaly"
        if not is_scoring and (config.label or len(counts) > 2):
            raise InputError(f"{message}.")
        note = f"{message}; until then there are no metrics."
        return [replace(table, label_cells=None).add_notes(note) for table in tables]
    anomalous, reason = selection
    meaning = f"{format_list(anomalous) or 'no value'} means anomaly{reason}"
    option = anomalous[0] if len(anomalous) == 1 else None
    labelled = {}
    for table, cells in columns.items():
        labels = _mark_classes(cells, anomalous)[table.input_rows]
        groups = table.groups
        if groups is None and len(anomalous) > 1:
            groups = np.array(classes[table])[table.input_rows]
        note = f"{table.source}: {quote_text(cells.name)} is the label, not a feature; {meaning}."
        result = replace(table, labels=labels, groups=groups, label_cells=None)
        labelled[table] = result.add_options(anomaly_label=option).add_notes(note)
    return [labelled.get(table, table) for table in tables]
