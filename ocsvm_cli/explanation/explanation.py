"""Building the explanation of one row from a run directory and the run's input files."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TypeGuard

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Floats
from ocsvm_cli.errors import InputError
from ocsvm_cli.explanation.row_rescoring import rescore_row
from ocsvm_cli.explanation.subsequence import find_subsequence
from ocsvm_cli.formatting import format_list
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.pipeline import ScoringResult, SeriesModel
from ocsvm_cli.progress import Progress
from ocsvm_cli.reasons.feature_units import format_quantity, get_quantity
from ocsvm_cli.reasons.text import describe_deviation, describe_top_feature, restore_values
from ocsvm_cli.storage.entity_rows import filter_entity
from ocsvm_cli.storage.run_directory import Results
from ocsvm_cli.storage.schema.explanation import Explanation, FeatureExplanation, Record
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.views.scores import ViewKind, ViewScores

QUANTILE_LEVELS = (0.01, 0.25, 0.5, 0.75, 0.99)


def build_explanation(
    directory: Path, results: Results, row_index: int, progress: Progress
) -> Explanation:
    """Return the explanation of the row at `row_index` of scores.csv.

    The features need the run's input files. If those no longer give the stored score, the
    explanation has the stored results only, and a warning with the cause.
    """
    record = results.scores.row(row_index, named=True)
    scores = (
        filter_entity(results.scores, record.get("entity"))["score"].cast(pl.Float64).drop_nulls()
    )
    episodes = _find_containing_spans(results.tables.get("episodes"), record)
    explanation = Explanation(
        record=record,
        rank=None if record["score"] is None else int((scores > record["score"]).sum()) + 1,
        n_scored=len(scores),
        episode=episodes[0] if episodes else None,
        events=_find_containing_spans(results.tables.get("events"), record),
    )
    try:
        rescored = rescore_row(directory, results, row_index, progress)
    except InputError as error:
        return replace(explanation, warnings=[f"Only the stored results are shown. {error}"])
    features, warnings = [], []
    if (scored := rescored.scored) is not None:
        features = _explain_features(scored, rescored.training_rows)
        if rescored.series and _has_view_reason(last := scored.predictions.scores):
            name, flags = (
                features[0].columns[0],
                filter_entity(results.scores[: row_index + 1], record.get("entity"))["flag"],
            )
            subsequence = find_subsequence(
                name,
                rescored.series.get_column(name),
                flags.fill_null(0).to_numpy() == 1,
                int(last.top_windows[-1, 0]),
            )
            explanation = replace(explanation, subsequence=subsequence)
    if names := rescored.changed_inputs:
        effect = "percentiles are omitted" if features else "the input values may be newer"
        warnings.append(f"{format_list(names)} changed after the run, so {effect}.")
    values = _read_values(rescored.source)
    return replace(explanation, values=values, features=features, warnings=warnings)


def _has_view_reason(scores: Scores) -> TypeGuard[ViewScores]:
    return isinstance(scores, ViewScores) and scores.top_kinds[-1, 0] != ViewKind.ROW


def _find_containing_spans(table: pl.DataFrame | None, record: Record) -> list[Record]:
    if table is None:
        return []
    if record.get("date") is None:  # spans are then in rows of the input
        spans = filter_entity(table, record.get("entity"))
        start, end = (pl.col(name).cast(pl.Int64) for name in ("start", "end"))
        return spans.filter(pl.lit(record["input_row"]).is_between(start, end)).to_dicts()
    date = str(record["date"])
    return [
        span
        for span in filter_entity(table, record.get("entity")).iter_rows(named=True)
        # An end without a time of day includes that whole day.
        if str(span["start"]) <= date and date[: len(str(span["end"]))] <= str(span["end"])
    ]


def _read_values(source: Table) -> Record:
    return {
        name: source.levels[name].get(column[0])
        if name in source.levels
        else _encode_number(column[0])
        for name, column in source.columns.items()
    }


def _encode_number(value: float) -> float | str | None:
    """Return `value` as JSON can hold it: None for NaN, and text for an infinity."""
    return None if math.isnan(value) else float(value) if math.isfinite(value) else str(value)


def _explain_features(
    scored: ScoringResult, training_rows: Floats | None
) -> list[FeatureExplanation]:
    """Return the features that the model uses, for the last row of `scored`."""
    member, row = scored.pipeline.member, scored.rows[-1:]
    model = member.model
    training_rows = row[:0] if training_rows is None else training_rows
    contributions, references = (array[0] for array in model.attribute_rows(row))
    is_infinite = np.isinf(row[0])
    fractions = is_infinite.astype(float) if is_infinite.any() else np.maximum(contributions, 0)
    fractions = fractions / (fractions.sum() or 1)
    is_used = np.ones(len(fractions), bool)
    is_used[model.imputer.ignored_columns] = False
    if isinstance(member, SeriesModel):  # a drifting level adds a penalty outside the kernel
        bounds = member.history.walk.scorer.bounds
        penalties = bounds.add_penalties(Scores.create_unscored(1), row)[0]
        total = max(abs(scored.predictions.scores.score[-1]), penalties.sum()) or 1
        fractions *= 1 - penalties.sum() / total
        fractions[bounds.columns] += penalties / total
        is_bounded = ~is_used[bounds.columns] | (penalties > 0)  # the kernel may use it too
        references[bounds.columns[is_bounded]] = bounds.clip_rows(row)[0][is_bounded]
        is_used[bounds.columns] = True
    # The reason's own reference values take precedence: they may be from an out-of-fold fit.
    scores = scored.predictions.scores
    is_named = scores.top_features[-1] >= 0
    descriptions = {}
    if _has_view_reason(scores):
        fractions[:] = 0.0
        fractions[named := scores.top_features[-1, is_named]] = scores.top_fractions[-1, is_named]
        descriptions = {i: describe_top_feature(scored, -1, rank) for rank, i in enumerate(named)}
        is_named &= (scores.top_kinds[-1] == ViewKind.LEVEL) & (scores.top_windows[-1] == 1)
    references[scores.top_features[-1, is_named]] = scores.reference_values[-1, is_named]
    return [
        _explain_feature(
            scored,
            index,
            references[index],
            fractions[index],
            training_rows[:, index],
            descriptions.get(index),
        )
        for index in np.argsort(-fractions, kind="stable").tolist()
        if is_used[index] or fractions[index]
    ]


def _explain_feature(
    scored: ScoringResult,
    index: int,
    reference: float,
    contribution: float,
    training_values: Floats,
    description: str | None,
) -> FeatureExplanation:
    feature, value = scored.pipeline.feature_specs[index], float(scored.rows[-1, index])
    quantity, name = get_quantity(feature), str(feature.name)
    training_values = training_values[np.isfinite(training_values)]
    levels = scored.pipeline.member.levels.get(name)
    quantiles = None
    if levels is not None:
        levels = levels | scored.features.levels.get(name, {})
    elif len(training_values):
        quantiles = list(map(quantity.convert, np.quantile(training_values, QUANTILE_LEVELS)))
    shown_value, shown_reference = (
        _encode_number(quantity.convert(number)) if levels is None else levels.get(number)
        for number in restore_values(scored, -1, index, reference)
    )
    return FeatureExplanation(
        name=name,
        columns=list(feature.column),
        quantity=format_quantity(feature),
        unit=quantity.unit,
        is_change=quantity.is_change,
        value=shown_value,
        nearest_normal=shown_reference,
        contribution=float(contribution),
        percentile=_compute_percentile(value, training_values, is_category=levels is not None),
        training_quantiles=quantiles,
        description=description or describe_deviation(scored, -1, index, float(reference)),
    )


def _compute_percentile(
    value: float, training_values: Floats, *, is_category: bool
) -> float | None:
    if math.isnan(value) or not len(training_values):
        return None
    tied, below = np.mean(training_values == value), np.mean(training_values < value)
    return float(100 * (tied if is_category else below + tied / 2))
