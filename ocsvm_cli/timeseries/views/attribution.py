"""Which columns the views hold responsible for a row's score, and what is wrong with each."""

from collections.abc import Sequence

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.model.model import MIN_CONTRIBUTION_RATIO
from ocsvm_cli.model.scores import MAX_REASON_FEATURES
from ocsvm_cli.timeseries.views.columns import ColumnView
from ocsvm_cli.timeseries.views.ensemble import ViewResult, compute_terms
from ocsvm_cli.timeseries.views.scores import ViewKind, ViewScores
from ocsvm_cli.timeseries.views.signals import Signals, Windows

NORMAL_Z = 1.0
"""Only the part of a term beyond this z counts, which few normal rows reach."""
CLEAR_Z, CLEAR_RATIO = 2.0, 0.75
"""A reason uses the simplest view whose z reaches the first, or this fraction of the highest."""


def attribute_views(
    scores: ViewScores,
    indices: Ints,
    results: Sequence[ViewResult],
    signals: Signals,
    inputs: Windows,
) -> Floats:
    """Fill the top features of the rows at `indices`. Return the first one's contribution."""
    results = [each for each in results if each.view.kind != ViewKind.JOINT]
    sizes = [len(each.z) for each in results]
    positions = np.concatenate([each.view.positions for each in results])
    kinds = np.repeat([each.view.kind for each in results], sizes)
    windows = np.repeat([each.window for each in results], sizes)
    weights = np.repeat([each.weight for each in results], sizes)
    z, columns = np.vstack([each.z[:, indices] for each in results]), signals.columns[positions]
    values, references = _describe_results(results, inputs.select_ends(inputs.ends[indices]))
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


def _describe_results(results: Sequence[ViewResult], inputs: Windows) -> Floats:
    """Return the statistic and its nearest normal value, shape (2, entry, end); 0 for a shape."""
    parts = []
    for view in dict.fromkeys(each.view for each in results):
        if isinstance(view, ColumnView):
            parts.append(np.reshape(view.describe_scores(inputs), (2, -1, len(inputs.ends))))
        else:
            parts.append(np.zeros((2, len(view.positions), len(inputs.ends))))
    return np.concatenate(parts, axis=1)
