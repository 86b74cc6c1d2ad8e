"""The data of the page's interactive timeline, thinned and compressed to a bounded size."""

import gzip
import json
from base64 import b64encode
from collections.abc import Sequence

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.features.timing import estimate_step
from ocsvm_cli.report.run_view import RunView

MAX_ENCODED_BYTES = 2_400_000
"""With plotly.js (4.8 MB), the tables and the figures, this keeps the page under 10 MB."""
MAX_TOTAL_VALUES = 900_000
MAX_ENTITY_VALUES = 200_000
"""The browser redraws this many values in a few tenths of a second."""
MAX_ENTITIES, MAX_SPANS = 1000, 500
MIN_ENTITY_ROWS, SAMPLE_STEP = 20, 25
DETAIL_FRACTION, MAX_WINDOWS, MIN_WINDOW_ROWS = 0.4, 20, 40
"""Part of a thinned series is windows at full resolution, where a reader is likely to zoom."""
MAX_TOP_ROWS = 200
"""The highest scores are always plotted, since the page's tables link to them."""
LOG_SCALE_RATIO = 8


def encode_timeline(run: RunView) -> str:
    """Return the timeline as base64 of gzipped JSON, of at most `MAX_ENCODED_BYTES` bytes."""
    entities = list(run.entity_slices)[:MAX_ENTITIES]
    values_per_row = len(run.plots.signals) + 3 + bool(len(run.smoothed_scores))
    row_limit = min(MAX_TOTAL_VALUES // len(entities), MAX_ENTITY_VALUES) // values_per_row
    # A sample of the entities finds the limit, so that all of them are usually encoded once.
    for sample in [entities[::SAMPLE_STEP], entities] if entities[SAMPLE_STEP:] else [entities]:
        max_size = MAX_ENCODED_BYTES * len(sample) / len(entities)
        while len(encoded := _encode_entities(run, sample, row_limit)) > max_size:
            if row_limit <= MIN_ENTITY_ROWS:
                break
            row_limit = int(0.85 * row_limit * max_size / len(encoded))
    return encoded


def _encode_entities(run: RunView, entities: list[str], row_limit: int) -> str:
    document = {
        "signalNames": list(run.plots.signals),
        "hasDates": run.has_dates,
        "entities": [_build_entity(run, entity, row_limit) for entity in entities],
    }
    text = json.dumps(document, separators=(",", ":"), allow_nan=False)
    return b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()


def select_extreme_rows(series: Sequence[Floats], max_row_count: int) -> Ints:
    """Return sorted indices of at most about `max_row_count` rows of the aligned `series`.

    The rows are split into equal buckets. Each series keeps its minimum and its maximum in each
    bucket, so a line through the result has the envelope of the whole series. The first and the
    last row are always kept.
    """
    if (row_count := len(series[0])) <= max_row_count:
        return np.arange(row_count)
    bucket_size = -(-row_count // max(max_row_count // (2 * len(series)), 1))
    starts, selected = np.arange(0, row_count, bucket_size), [np.array([0, row_count - 1])]
    for values in series:
        buckets = np.pad(values, (0, -row_count % bucket_size), "edge").reshape(-1, bucket_size)
        selected.append(starts + np.fmin(buckets, np.inf).argmin(axis=1))  # fmin replaces NaN
        selected.append(starts + np.fmax(buckets, -np.inf).argmax(axis=1))
    return np.unique(np.concatenate(selected))


def compute_linear_width(scores: Floats) -> float:
    """Return the width of the linear part of an asinh axis: most `scores` lie within it."""
    magnitudes = np.abs(scores[np.isfinite(scores)])
    return max(float(np.quantile(magnitudes, 0.75)), 1e-6) if len(magnitudes) else 1.0


def is_log_scaled(prices: Floats) -> bool:
    """Return whether `prices` are positive and span more than `LOG_SCALE_RATIO`."""
    finite = prices[np.isfinite(prices)]
    return bool(len(finite) and 0 < LOG_SCALE_RATIO * finite.min() < finite.max())


def _build_entity(run: RunView, entity: str, row_limit: int) -> dict[str, object]:
    """Return the plotted rows of `entity`. Times are in milliseconds on the file's own clock.

    The lists from `timeSteps` to `signals` are aligned, and `reasons` and `signalFlags` index them.
    """
    rows = run.entity_slices[entity]
    signals = {name: values[rows] for name, values in run.plots.signals.items()}
    scores = run.plot_scores[rows]
    selected = _select_rows(scores, list(signals.values()), row_limit)
    frame = run.frame[rows][selected]
    smoothed = run.smoothed_scores[rows][selected] if len(run.smoothed_scores) else scores[:0]
    flagged = np.flatnonzero(run.flags[rows][selected])
    reasons = frame["reason"].cast(pl.String).gather(flagged).fill_null("")
    alerts, events = (run.list_spans(name, entity)[-MAX_SPANS:] for name in ("alerts", "events"))
    episodes = sorted(run.list_spans("episodes", entity), key=lambda span: -span.row["score"])
    times = run.times[rows][selected].astype(np.int64)
    is_anomaly = [] if run.plots.labels is None else run.plots.labels[rows][selected] == 1
    label_edges = np.flatnonzero(np.diff(np.r_[0, is_anomaly, 0])).reshape(-1, 2)
    return {
        "name": entity,
        "rowCount": len(scores),
        "step": 1000 * estimate_step(run.times[rows].view("datetime64[ms]")),
        "timeSteps": np.diff(times, prepend=0).tolist(),
        "scores": _round_values(scores[selected], 4),
        "smoothedScores": _round_values(smoothed, 4),
        "pValues": _round_values(frame["p_value"].cast(pl.Float64).to_numpy(), 2),
        "signals": [_round_values(values[selected], 7) for values in signals.values()],
        "reasons": dict(zip(flagged.tolist(), reasons, strict=True)),
        "signalFlags": [
            np.flatnonzero(run.get_signal_flags(name)[rows][selected]).tolist() for name in signals
        ],
        "episodes": [span[:2] for span in episodes[: row_limit // 4 + 1]],
        "alerts": [{"start": a, "end": b, "name": row["kind"]} for a, b, row in alerts],
        "events": [{"start": a, "end": b, "name": row["name"] or ""} for a, b, row in events],
        "labels": [(int(times[start]), int(times[stop - 1])) for start, stop in label_edges],
        "scoreWidth": compute_linear_width(scores),
        "isLogarithmic": [
            n == run.plots.price_name and is_log_scaled(v) for n, v in signals.items()
        ],
    }


def _select_rows(scores: Floats, signals: list[Floats], row_limit: int) -> Ints:
    """Return about `row_limit` rows: the extremes, the last rows, and those around top scores."""
    if len(scores) <= row_limit:
        return np.arange(len(scores))
    detail_count = int(DETAIL_FRACTION * row_limit)
    window_count = min(detail_count // MIN_WINDOW_ROWS, MAX_WINDOWS)
    window_size = detail_count // (window_count + 1)
    is_selected, remaining = np.zeros(len(scores), bool), np.nan_to_num(scores, nan=-np.inf)
    is_selected[select_extreme_rows([scores, *signals], row_limit - detail_count)] = True
    is_selected[len(scores) - window_size :] = True
    top_count = min(MAX_TOP_ROWS, row_limit // 4)
    is_selected[np.argpartition(-remaining, top_count)[:top_count]] = True
    for _ in range(window_count):
        start = max(int(remaining.argmax()) - window_size // 2, 0)
        is_selected[start : start + window_size] = True
        remaining[start : start + window_size] = -np.inf
    return np.flatnonzero(is_selected)


def _round_values(values: Floats, digits: int) -> list[float | None]:
    """Return `values` with `digits` significant digits, and None where they are not finite."""
    finite = pl.Series(np.where(np.isfinite(values), values, np.nan), nan_to_null=True)
    return finite.round_sig_figs(digits).to_list()
