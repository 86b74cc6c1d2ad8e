"""Which columns the views hold responsible for a row's score, and what is wrong with each."""

from collections.abc import Sequence

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.model.model import MIN_CONTRIBUTION_RATIO
from ocsvm_cli.model.scores import MAX_REASON_FEATURES
from ocsvm_cli.timeseries.views.ensemble import ViewEnsemble, compute_terms
from ocsvm_cli.timeseries.views.scores import ViewKind, ViewScores
from ocsvm_cli.timeseries.views.signals import Windows

NORMAL_Z = 1.0
"""Only the part of a term beyond this z counts, which few normal rows reach."""
CLEAR_Z, CLEAR_RATIO = 2.0, 0.75
"""A reason uses the simplest view whose z reaches the first, or this fraction of the highest."""


def attribute_views(
    scores: ViewScores,
    indices: Ints,
    ensemble: ViewEnsemble,
    all_z: Sequence[Floats],
    inputs: Windows,
) -> Floats:
    """Fill the top features of the rows at `indices`. Return the first one's contribution."""
    signals, inputs = ensemble.signals, inputs.select_ends(inputs.ends[indices])
    views = [view for view in ensemble.views if view.kind != ViewKind.JOINT]  # those come last
    layout = [(view.kind, w, p) for view in views for w in view.windows for p in view.positions]
    kinds, windows, positions = np.array(layout).T
    weights = np.array([ensemble.get_weight(kind, window) for kind, window, _ in layout])
    z = np.vstack([each[..., indices].reshape(-1, len(indices)) for each in all_z[: len(views)]])
    values, references = np.zeros((2, *z.shape))  # a shape has neither
    described = [view.describe_scores(inputs) for view in ensemble.column_views]
    statistics = np.hstack([np.reshape(each, (2, -1, len(indices))) for each in described])
    values[: statistics.shape[1]], references[: statistics.shape[1]] = statistics
    columns = signals.columns[positions]
    offsets = np.where(kinds == ViewKind.LEVEL, signals.centers[positions], 0.0)

    excess = np.maximum(compute_terms(z) - compute_terms(np.array(NORMAL_Z)), 0.0)
    contributions = np.zeros((len(signals.levels), len(indices)))
    np.add.at(contributions, columns, excess * weights[:, None])
    top_columns = np.argsort(-contributions, axis=0, kind="stable")[:MAX_REASON_FEATURES]
    totals = contributions.sum(axis=0)
    contributions = np.take_along_axis(contributions, top_columns, axis=0)
    for rank, top_column in enumerate(top_columns):
        column_z = np.where(columns[:, None] == top_column, z, -1.0)
        entries = (column_z > (CLEAR_RATIO * column_z.max(0)).clip(NORMAL_Z, CLEAR_Z)).argmax(0)
        is_named = contributions[rank] > MIN_CONTRIBUTION_RATIO * contributions[0]
        named, entries = np.flatnonzero(is_named), entries[is_named]
        cells, scales = (indices[named], rank), signals.scales[positions[entries]]
        scores.top_features[cells] = signals.features[positions[entries]]
        scores.top_fractions[cells] = contributions[rank, named] / totals[named]
        scores.top_kinds[cells], scores.top_windows[cells] = kinds[entries], windows[entries]
        scores.top_values[cells] = offsets[entries] + scales * values[entries, named]
        scores.reference_values[cells] = offsets[entries] + scales * references[entries, named]
    return np.asarray(contributions[0])
