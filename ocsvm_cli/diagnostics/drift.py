"""Warnings that new rows are distributed unlike the training rows."""

from collections.abc import Iterator

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.features.prices import has_price_moves
from ocsvm_cli.formatting import format_list
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.pipeline import ScoringResult
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced
lazy from ocsvm_cli.tables.panels import MIN_DEFAULT_TICKERS

SAMPLE_SIZE = 1000
KS_CRITICAL_VALUE = 1.95
"""Of the two-sample Kolmogorov-Smirnov test at the level 0.001, times √(nm / (n + m))."""
MIN_RELATIVE_SHIFT = 0.5
"""Features with less than this fraction of the largest shift are not named."""
MAX_UPPER_HALF_FRACTION = 0.65
"""Of new rows with a p-value under 0.5, where 0.5 is expected."""
MIN_DRIFT_Z_SCORE = 4.0


def detect_drift(scoring: ScoringResult) -> Iterator[tuple[str, str]]:
    """Anomalies move the tail of the p-values, and drift moves their median."""
    p_values, labels = scoring.predictions.scores.p_value, scoring.source.labels
    included = ~np.isnan(p_values) & (labels is None or labels != 1)
    if has_price_moves(scoring.pipeline.feature_specs):  # a price's refits follow its volatility
        yield from _detect_common_move(scoring)
        return
    count = int(np.count_nonzero(included))
    fraction = np.count_nonzero(p_values[included] < 0.5) / max(count, 1)
    if fraction <= MAX_UPPER_HALF_FRACTION or (2 * fraction - 1) * count**0.5 <= MIN_DRIFT_Z_SCORE:
        return
    pipeline, rows, entities = scoring.pipeline, scoring.rows[included], scoring.source.entities
    if pipeline.entities and entities is not None:  # compare one entity with its own model
        names, counts = np.unique(entities[included & (p_values < 0.5)], return_counts=True)
        rows = scoring.rows[included & (entities == names[counts.argmax()])]
        pipeline = pipeline.select_entity(str(names[counts.argmax()]))
    shifted = [pipeline.names[i] for i in _find_shifted_features(pipeline.member.model, rows)]
    yield (
        "drift",
        f"The scored rows have drifted from the training rows, most in {format_list(shifted)}: "
        f"{fraction:.0%} of them score above the training rows' median, where 50% should. Expect "
        "more alarms, or refit.",
    )


def _detect_common_move(scoring: ScoringResult) -> Iterator[tuple[str, str]]:
    table = scoring.source
    if scoring.pipeline.panel or table.entities is None or table.dates is None or not len(table):
        return
    flags = scoring.predictions.flag[table.dates == table.dates.max()]
    if len(flags) >= MIN_DEFAULT_TICKERS and flags.mean() > 0.5:
        yield (
            "market_move",
            f"{flags.sum():,} of {len(flags):,} tickers are flagged on {table.dates.max()}, so the "
            "market moved. With data.tickers=market, only those that moved on their own are.",
        )


def _find_shifted_features(model: FittedModel, rows: Floats) -> list[int]:
    """Return the indices of the features that have drifted in `rows`, the largest shift first.

    Where no feature has shifted alone, a relation between features has changed, and they are
    ranked by their mean contribution to the scores.
    """
    rows = model.imputer.fill_optional(rows[select_evenly_spaced(len(rows), SAMPLE_SIZE)])
    probes = model.missing_value_probes
    training_rows = probes.rows if probes else np.vstack([svm.rows for svm in model.svms])
    shifts = np.array(list(map(_compute_significant_shift, training_rows.T, rows.T, strict=True)))
    if not shifts.any():
        contributions = model.attribute_rows(rows)[0]
        shifts = np.where(np.isfinite(contributions), contributions, 0.0).mean(axis=0)
    order = np.argsort(-shifts, kind="stable")
    threshold = min(MIN_RELATIVE_SHIFT * shifts.max(), shifts.max())
    return [int(index) for index in order[shifts[order] >= threshold]]


def _compute_significant_shift(expected: Floats, actual: Floats) -> float:
    """Return the Kolmogorov-Smirnov distance of two samples, or 0 if chance can explain it."""
    expected, actual = np.sort(expected), np.sort(actual[~np.isnan(actual)])
    if not len(actual):
        return 0.0
    values = np.r_[expected, actual]
    cdfs = [sample.searchsorted(values, "right") / len(sample) for sample in (expected, actual)]
    distance = float(np.abs(cdfs[0] - cdfs[1]).max())
    significant = distance > KS_CRITICAL_VALUE * (1 / len(expected) + 1 / len(actual)) ** 0.5
    return distance if significant else 0.0
