"""Which rows a label column marks as anomalies."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Floats
from ocsvm_cli.column_names import create_name_set
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.readers.cell_syntax import MISSING_MARKERS
from ocsvm_cli.readers.raw_table import RawTable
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


def normalize_classes(text: pl.Series) -> pl.Series:
    """Return one spelling for each class, so that `+1`, `1.0` and `1` agree; null if unknown."""
    spellings = {cell: _normalize_class(cell) for cell in text.unique()}
    return text.replace_strict(spellings, return_dtype=pl.String)


def _normalize_class(cell: str) -> str | None:
    plain = unicodedata.normalize("NFKC", cell).strip("'\" ").lower()
    if plain in MISSING_MARKERS and plain != "none":
        return None
    try:
        return f"{float(plain.replace('−', '-').replace(',', '.')) + 0.0:.15g}"
    except ValueError:
        return plain.removesuffix(".")


def is_label_column(text: pl.Series, *, known_classes_only: bool) -> bool:
    """Return whether `text` has at most two classes, or one called normal among others."""
    if len(distinct := text.unique()) > MAX_CLASSES:
        return False
    classes = set(map(_normalize_class, distinct)) - {None}
    if classes <= _ANOMALOUS | _NORMAL | {"-1"} and not {"0", "1", "-1"} <= classes:
        return bool(classes) or not known_classes_only
    return (len(classes) == 2 and not known_classes_only) or bool(classes & _NORMAL_NAMES)


def is_refinement_of_label(text: pl.Series, label: pl.Series) -> bool:
    """Return whether `text` has a class called normal on exactly the rows of one `label` class."""
    if text.n_unique() > MAX_CLASSES:
        return False
    is_normal = normalize_classes(text).is_in(_NORMAL_NAMES).fill_null(False)
    normal_labels = label.filter(is_normal).unique()
    return len(normal_labels) == 1 and is_normal.equals(label.eq_missing(normal_labels[0]))


def find_second_labels(columns: Mapping[str, pl.Series], label: pl.Series) -> list[str]:
    """Return the 0/1 `columns` that are on only in the rarest class of `label`, as its causes are.

    Together they must cover most of that class: a rare symptom alone is a feature.
    """
    is_rare = (label == label.value_counts(sort=True)[-1, 0]).to_numpy()
    masks = {}
    for name, column in columns.items():
        if column.head(100).n_unique() <= 3 and column.drop_nulls().n_unique() == 2:
            classes = normalize_classes(column.cast(pl.String).fill_null(""))
            is_on = classes.is_in(_ANOMALOUS).fill_null(False).to_numpy()
            if is_on.any() and is_rare[is_on].all():
                masks[name] = is_on
    covered_count = np.any(list(masks.values()), axis=0).sum()
    return list(masks) if covered_count >= max(MIN_SECOND_LABEL_ROWS, is_rare.sum() / 2) else []


def parse_confirmed(raw: RawTable, name: str) -> Floats:
    """Return the column `data.confirmed` as 1, 0 or NaN."""
    classes = normalize_classes(text := raw.get_text(name))
    for index in (~classes.is_in(_ANOMALOUS | _NORMAL)).arg_true().head(1):
        expected = "1 (a confirmed anomaly), 0 (a confirmed normal row) or an empty cell"
        problem = f"data.confirmed expects {expected}, not {quote_text(text[index])}."
        raise raw.create_cell_error(index, name, problem)
    return classes.is_in(_ANOMALOUS).cast(pl.Float64).to_numpy(writable=True)


def _select_anomaly_classes(counts: dict[str, int], row_count: int) -> tuple[list[str], str] | None:
    """Return the anomaly classes, and the reason if it is not their names."""
    classes = set(counts)
    if len(classes) == 1 and not classes & _NORMAL and 2 * sum(counts.values()) < row_count:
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


def assign_labels(
    parts: Sequence[tuple[Table, pl.Series | None]], config: DataConfig, *, is_scoring: bool
) -> list[Table]:
    """Return the tables with labels, by one decision for all of them.

    Each part is a table and its file's label column (named, indexed by `input_rows`) or None.
    When scoring, `data.anomaly_label` is only a hint, and unclear labels are ignored.
    """
    columns = [(table, normalize_classes(text)) for table, text in parts if text is not None]
    if not columns:
        return [table for table, _ in parts]
    pooled = pl.concat([classes.alias("class") for _, classes in columns])
    counts = dict(pooled.drop_nulls().value_counts().iter_rows())
    subject = f"{columns[0][0].source}: {quote_text(columns[0][1].name)}"
    problem = f"{subject} has the values {format_list(sorted(counts))}"
    given = config.anomaly_label and _normalize_class(config.anomaly_label)
    if given and given not in counts and (len(counts) > 1 or set(counts) & _ANOMALOUS - {"1"}):
        if not is_scoring:
            raise InputError(f"{problem}, but data.anomaly_label is {quote_text(given)}.")
        given = None
    selection = ([given], "") if given else _select_anomaly_classes(counts, len(pooled))
    if selection is None:
        message = f"{problem}. Set data.anomaly_label to the one that means anomaly"
        if not is_scoring and (config.label or len(counts) > 2):
            raise InputError(f"{message}.")
        return [
            table.add_notes(f"{message}; until then there are no metrics.") for table, _ in parts
        ]
    anomalous, reason = selection
    meaning = (
        f"{format_list(anomalous)} means anomaly{reason}" if anomalous else "no row is an anomaly"
    )
    labelled = {}
    for table, classes in columns:
        assert table.input_rows is not None
        classes = classes.gather(table.input_rows)
        groups = table.groups
        if groups is None and len(anomalous) > 1:
            groups = classes.fill_null("").to_numpy().astype(np.str_)
        labels = classes.is_in(anomalous).cast(pl.Float64).to_numpy(writable=True)
        options = DataConfig(
            label=classes.name, anomaly_label=anomalous[0] if len(anomalous) == 1 else None
        )
        note = f"{table.source}: {quote_text(classes.name)} is the label, not a feature; {meaning}."
        labelled[table] = (
            replace(table, labels=labels, groups=groups).add_options(options).add_notes(note)
        )
    return [labelled.get(table, table) for table, _ in parts]
