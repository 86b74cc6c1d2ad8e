"""Which columns the views hold responsible for a row's score, and what is wrong with each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.model.model import MIN_CONTRIBUTION_RATIO
from ocsvm_cli.model.scores import MAX_REASON_FEATURES
from ocsvm_cli.timeseries.views.ensemble import ViewEnsemble, compute_terms
from ocsvm_cli.timeseries.views.scores import ViewKind, ViewScores
from ocsvm_cli.timeseries.views.signals import Windows

NORMAL_Z = 1.0
"""Only the part of a term beyond this z counts, which few normal rows reach."""
CLEAR_Z, CLEAR_RATIO = 2.0, 0.75
"""A reason uses the simplest view whose z reaches the first, or this fraction of the highest."""
MIN_NOISE_ROUGHNESS = 0.7
"""The median step between forecast errors over their mean size. It is 1.2 for white noise."""


class ViewEntries(NamedTuple):
    """One entry for each window and position of each view of single columns, simplest first."""

    kinds: Ints
    windows: Ints
    positions: Ints
    weights: Floats
    z: Floats
    """Shape (entry, row), as have the next two."""
    values: Floats
    references: Floats
    """The statistics and their nearest normal values, in the column's units. A shape has 0."""


def attribute_views(
    scores: ViewScores,
    indices: Ints,
    ensemble: ViewEnsemble,
    all_z: Sequence[Floats],
    inputs: Windows,
) -> Floats:
    """Fill the top features of the rows at `indices`. Return the first one's contribution."""
    signals = ensemble.signals
    inputs = inputs.select_ends(inputs.ends[indices])
    entries = _collect_entries(ensemble, [z[..., indices] for z in all_z], inputs)
    columns = signals.columns[entries.positions]

    excess = np.maximum(compute_terms(entries.z) - compute_terms(np.array(NORMAL_Z)), 0.0)
    contributions = np.zeros((len(signals.levels), len(indices)))
    np.add.at(contributions, columns, excess * entries.weights[:, None])
    top_columns = np.argsort(-contributions, axis=0, kind="stable")[:MAX_REASON_FEATURES]
    totals = contributions.sum(axis=0)
    contributions = np.take_along_axis(contributions, top_columns, axis=0)
    for rank, top_column in enumerate(top_columns):
        named = np.flatnonzero(contributions[rank] > MIN_CONTRIBUTION_RATIO * contributions[0])
        column_z = np.where(columns[:, None] == top_column, entries.z, -1.0)
        min_z = (CLEAR_RATIO * column_z.max(axis=0)).clip(NORMAL_Z, CLEAR_Z)
        chosen = (column_z > min_z).argmax(axis=0)[named]
        kinds, windows = entries.kinds[chosen], entries.windows[chosen]
        positions = entries.positions[chosen]
        values, references = entries.values[chosen, named], entries.references[chosen, named]

        is_noisy = (kinds == ViewKind.RESIDUAL) & (windows > 1) & (values > references)
        for window in np.unique(windows[is_noisy]).tolist():
            group = np.flatnonzero(is_noisy & (windows == window))
            ends = inputs.ends[named[group]]
            errors = _compute_window_errors(ensemble, inputs, positions[group], ends, window)
            is_biased = ~_is_noise(errors)
            kinds[group[is_biased]] = ViewKind.FORECAST_BIAS
            values[group[is_biased]] *= _find_direction(errors[is_biased])

        cells = indices[named], rank
        scores.top_features[cells] = signals.features[positions]
        scores.top_fractions[cells] = contributions[rank, named] / totals[named]
        scores.top_kinds[cells], scores.top_windows[cells] = kinds, windows
        scores.top_values[cells], scores.reference_values[cells] = values, references
    return np.asarray(contributions[0])


def _collect_entries(
    ensemble: ViewEnsemble, all_z: Sequence[Floats], inputs: Windows
) -> ViewEntries:
    """`all_z` has each view's z at `inputs.ends`."""
    row_count = len(inputs.ends)
    views = [view for view in ensemble.views if view.kind != ViewKind.JOINT]  # those come last
    layout = [
        (view.kind, window, position)
        for view in views
        for window in view.windows
        for position in view.positions
    ]
    kinds, windows, positions = np.array(layout).T
    weights = np.array([ensemble.get_weight(kind, window) for kind, window, _ in layout])
    z = np.vstack([each.reshape(-1, row_count) for each in all_z[: len(views)]])

    described = [view.describe_scores(inputs) for view in ensemble.column_views]
    column_statistics = np.hstack([np.reshape(each, (2, -1, row_count)) for each in described])
    statistics = np.zeros((2, *z.shape))
    statistics[:, : column_statistics.shape[1]] = column_statistics
    offsets = np.where(kinds == ViewKind.LEVEL, ensemble.signals.centers[positions], 0.0)
    values, references = offsets[:, None] + ensemble.signals.scales[positions, None] * statistics
    return ViewEntries(kinds, windows, positions, weights, z, values, references)


def _compute_window_errors(
    ensemble: ViewEnsemble, inputs: Windows, positions: Ints, ends: Ints, window: int
) -> Floats:
    """Return the forecast errors of the `window` rows up to each of `ends`; NaN if missing."""
    rows = np.maximum(ends[:, None] + np.arange(1 - window, 1), 0)
    unique_rows = np.unique(rows)
    errors = ensemble.residual.describe_scores(inputs.select_ends(unique_rows))[0][0]
    return np.asarray(errors[positions[:, None], unique_rows.searchsorted(rows)])


def _is_noise(errors: Floats) -> Bools:
    """Whether each window's `errors` are as rough as noise. A gap counts as a large step."""
    steps = np.nan_to_num(np.abs(np.diff(errors)), nan=np.inf)
    mean_sizes = np.nanmean(np.abs(errors), axis=1)
    return np.asarray(np.median(steps, axis=1) >= MIN_NOISE_ROUGHNESS * mean_sizes)


def _find_direction(errors: Floats) -> Floats:
    """Return each window's sign. Squares keep a step above the overshoot that follows it."""
    return np.where(np.nansum(errors * np.abs(errors), axis=1) < 0, -1.0, 1.0)
