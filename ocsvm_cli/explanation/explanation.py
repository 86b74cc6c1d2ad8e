"""Building the explanation of one row from a run directory and the run's input files."""

from dataclasses import replace
from pathlib import Path
from typing import TypeGuard

import numpy as np

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.errors import InputError
from ocsvm_cli.explanation.row_rescoring import SourceRow, encode_value
from ocsvm_cli.explanation.subsequence import find_subsequence
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.pipeline import ScoringResult, SeriesModel
from ocsvm_cli.progress import Progress
from ocsvm_cli.reasons.feature_units import format_quantity, get_quantity
from ocsvm_cli.reasons.text import describe_deviation, describe_top_feature, restore_values
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.storage.schema.explanation import Explanation, FeatureExplanation, Record
from ocsvm_cli.timeseries.views.scores import ViewKind, ViewScores

QUANTILE_LEVELS = (0.01, 0.25, 0.5, 0.75, 0.99)


def build_explanation(
    directory: Path, run: RunView, row_index: int, progress: Progress
) -> Explanation:
    """Return the explanation of the row at `row_index` of scores.csv.

    The features need the run's input files. If those no longer give the stored score, the
    explanation has the stored results only, and a warning with the cause.
    """
    record = run.frame.row(row_index, named=True)
    entity = record.get("entity") or ""
    scores = (run.frame.filter(entity=entity) if entity else run.frame)["score"].drop_nulls()
    rank = None if record["score"] is None else int((scores > record["score"]).sum()) + 1
    episodes = _list_containing_spans(run, "episodes", entity, row_index)
    events = _list_containing_spans(run, "events", entity, row_index)
    stored = Explanation(record, rank, len(scores), episodes[0] if episodes else None, events)
    try:
        return _add_details(stored, SourceRow(directory, run.frame, row_index), run, progress)
    except InputError as error:
        return replace(stored, warnings=[f"Only the stored results are shown. {error}"])


def _list_containing_spans(run: RunView, table_name: str, entity: str, index: int) -> list[Record]:
    spans = run.list_spans(table_name, entity)
    return [row for start, end, row in spans if start <= run.times[index].view(np.int64) <= end]


def _add_details(
    explanation: Explanation, source: SourceRow, run: RunView, progress: Progress
) -> Explanation:
    """Add the row's values and features. A score that is as stored confirms the rows it needs."""
    explanation, data = replace(explanation, values=source.read_values()), source.config.data
    if explanation.rank is None or source.pipeline.panel:
        warnings = source.describe_changes(data.input_paths, "the input values may be newer")
        return replace(explanation, warnings=warnings)
    scored = source.score_row(progress)
    if not isinstance(member := scored.pipeline.member, SeriesModel):
        warnings = source.describe_changes(data.path, "percentiles are omitted")
        rows = compute_feature_rows(source.training, scored.pipeline.feature_specs)
        features = _explain_features(scored, rows[:0] if warnings else rows)
        return replace(explanation, features=features, warnings=warnings)
    features, subsequence = _explain_features(scored, member.history.walk.memory.log.rows), None
    if _has_view_reason(scores := scored.predictions.scores):
        name, window = features[0].columns[0], int(scores.top_windows[-1, 0])
        first_index = run.entity_slices[source.record.get("entity") or ""].start
        flags = run.flags[first_index : source.row_index + 1]
        subsequence = find_subsequence(name, source.prefix.get_column(name), flags, window)
    return replace(explanation, features=features, subsequence=subsequence)


def _has_view_reason(scores: Scores) -> TypeGuard[ViewScores]:
    return isinstance(scores, ViewScores) and scores.top_kinds[-1, 0] != ViewKind.ROW


def _attribute_last_row(scored: ScoringResult) -> tuple[Floats, Floats, Bools]:
    """Return each feature's contribution and nearest normal value, and whether it is used."""
    member, row = scored.pipeline.member, scored.rows[-1:]
    (contributions,), (references,) = member.model.attribute_rows(row)
    is_infinite = np.isinf(row[0])
    fractions = is_infinite.astype(float) if is_infinite.any() else np.maximum(contributions, 0)
    fractions /= fractions.sum() or 1
    is_used = np.ones(len(fractions), bool)
    is_used[member.model.imputer.ignored_columns] = False
    if isinstance(member, SeriesModel):  # a drifting level adds a penalty outside the kernel
        bounds = member.history.walk.scorer.bounds
        penalties = bounds.add_penalties(Scores.create_unscored(1), row)[0]
        total = max(abs(scored.predictions.scores.score[-1]), penalties.sum()) or 1
        fractions *= 1 - penalties.sum() / total
        fractions[bounds.columns] += penalties / total
        is_bounded = ~is_used[bounds.columns] | (penalties > 0)  # the kernel may use it too
        references[bounds.columns[is_bounded]] = bounds.clip_rows(row)[0][is_bounded]
        is_used[bounds.columns] = True
    return fractions, references, is_used


def _explain_features(scored: ScoringResult, training_rows: Floats) -> list[FeatureExplanation]:
    """Return the features that the model uses, for the last row of `scored`."""
    fractions, references, is_used = _attribute_last_row(scored)
    member, scores = scored.pipeline.member, scored.predictions.scores
    is_named, descriptions = scores.top_features[-1] >= 0, {}
    if _has_view_reason(scores):
        fractions[:] = 0.0
        fractions[named := scores.top_features[-1, is_named]] = scores.top_fractions[-1, is_named]
        descriptions = {i: describe_top_feature(scored, -1, rank) for rank, i in enumerate(named)}
        is_named &= (scores.top_kinds[-1] == ViewKind.LEVEL) & (scores.top_windows[-1] == 1)
    # The reason's own reference values take precedence: they may be from an out-of-fold fit.
    references[scores.top_features[-1, is_named]] = scores.reference_values[-1, is_named]

    def explain_feature(index: int) -> FeatureExplanation:
        feature, reference = scored.pipeline.feature_specs[index], float(references[index])
        quantity, name, value = get_quantity(feature), str(feature.name), scored.rows[-1, index]
        if (levels := member.levels.get(name)) is not None:
            levels = levels | scored.source.levels.get(feature.column[0], {})
        shown_value, shown_reference = restore_values(scored, -1, index, reference)
        training_values = training_rows[np.isfinite(training_rows[:, index]), index]
        quantiles = percentile = None
        if len(training_values) and levels is None:
            quantiles = [*map(quantity.convert, np.quantile(training_values, QUANTILE_LEVELS))]
        if len(training_values) and not np.isnan(value):
            tied, below = np.mean(training_values == value), np.mean(training_values < value)
            percentile = float(100 * (below + tied / 2 if levels is None else tied))
        return FeatureExplanation(
            name=name,
            columns=list(feature.column),
            quantity=format_quantity(feature),
            unit=quantity.unit,
            is_change=quantity.is_change,
            value=encode_value(quantity.convert(shown_value), levels),
            nearest_normal=encode_value(quantity.convert(shown_reference), levels),
            contribution=float(fractions[index]),
            percentile=percentile,
            training_quantiles=quantiles,
            description=descriptions.get(index) or describe_deviation(scored, -1, index, reference),
        )

    order = np.argsort(-fractions, kind="stable").tolist()
    return [explain_feature(index) for index in order if is_used[index] or fractions[index]]
