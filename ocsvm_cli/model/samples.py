"""Which training rows a model is fitted and calibrated on, and the notes on the other rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.formatting import format_count, quote_text
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.folds import MAX_CALIBRATION_ROWS, RowScorer, compute_held_out_scores
from ocsvm_cli.model.hyperparameters import Hyperparameters
from ocsvm_cli.model.robust_weights import find_low_density_rows
from ocsvm_cli.model.separated_rows import find_separated_rows
from ocsvm_cli.model.svm_view import SvmView
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.preprocessing.mean_matching import impute_by_mean_matching
from ocsvm_cli.preprocessing.row_hash import hash_rows
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

MAX_FIT_ROWS = 4000
"""With γ left to `auto`, further undated rows only calibrate: a fit costs the rows squared."""
MAX_REFERENCE_ROWS = 50_000
REFERENCE_FRACTION = 0.05
"""Of a large file, so that the smallest p-value falls with its size, as `threshold.fdr` needs."""
MAX_DESCRIBED_CLUSTERS = MAX_DESCRIBED_FEATURES = 3


class Samples:
    """Three samples of the training rows: `whole` holds `reference`, which holds `fitted`."""

    def __init__(self, training: TrainingData, settings: Hyperparameters, calibrate: bool) -> None:
        self.training = training
        self._config = settings.config
        model = settings.config.model
        draws_subsets = calibrate or settings.adaptive or model.regimes > 1
        sample, self.imputer = training.prepare_sample(
            deduplicate=draws_subsets
            or model.trim not in ("auto", 0)
            or self._config.solver.name != "exact"
        )
        self._row_count = int(sample.duplicate_counts.sum())
        self.row_hashes = sample.row_hashes
        """Of every distinct training row."""
        self.fit_size = MAX_FIT_ROWS if settings.adaptive and not sample.dated else len(sample)
        size = min(int(REFERENCE_FRACTION * len(sample)), MAX_REFERENCE_ROWS)
        self.whole = sample.subsample_rows(max(size, MAX_CALIBRATION_ROWS, self.fit_size))
        self.outlier_notes: list[str] = []
        self.cluster_notes: list[str] = []
        kept = self._remove_outliers(settings.robust and not sample.dated)
        self.reference = impute_by_mean_matching(kept, self._config.seed)
        """The rows whose held-out scores give the p-values."""
        self.fitted = self.reference.subsample_rows(self.fit_size)

    def score_held_out(
        self, view: SvmView, refit: Callable[[WeightedRows], tuple[FittedSvm, ...]]
    ) -> Floats:
        """Return the score in `view` of each row of `reference`; NaN if none is needed or possible.

        A row of `fitted` is scored by `refit` of its fold's other rows.
        """
        # Fewer rows would give other indicators and rarities, and so another scale. So folds share
        # the whole fit's encodings, and only a scored row's own count is left out.
        fitted = self.fitted
        is_fitted = self.reference.select_subsample(self.fit_size)
        encodings = () if fitted.dated or len(view.svms) > 1 else view.svms[0].transform.categories
        query_encodings = tuple(
            each.leave_one_out(fitted.rows[:, each.column_index], fitted.independent_counts)
            for each in encodings
        )

        def fit_fold(subset: WeightedRows) -> RowScorer:
            svms = refit(replace(subset, shared_encodings=encodings))
            if encodings:
                query_transform = replace(svms[0].transform, categories=query_encodings)
                svms = (replace(svms[0], query_transform=query_transform),)
            return lambda rows: view.score_rows(rows, hash_rows(rows), svms)[0]

        queries = self.reference.restore_missing_values()
        seed = self._config.seed
        scores = np.empty(len(queries))
        scores[is_fitted] = compute_held_out_scores(fit_fold, fitted, seed, queries[is_fitted])
        if len(others := queries[~is_fitted]):
            scores[~is_fitted] = view.score_rows(others, hash_rows(others))[0]
        return scores

    def _remove_outliers(self, finds_gap: bool) -> WeightedRows:
        """In the reference, gross outliers would keep any milder anomaly from a small p-value."""
        sample = self.whole
        trim = self._config.model.trim
        removed = np.empty(0, np.intp)
        if trim != "auto" and trim > 0:
            removed = find_low_density_rows(sample, trim, self._config.preprocess.scale)
            cause = "have the lowest density, as model.trim asks"
        elif finds_gap:  # dated rows all stay, since a crisis is part of what to expect
            removed, clusters = find_separated_rows(sample)
            cause = "lie scattered, clearly apart from the others"
            self.cluster_notes += map(self.describe_cluster, clusters[:MAX_DESCRIBED_CLUSTERS])
        if not len(removed):
            return sample
        self.outlier_notes.append(
            f"Training rows that {cause} ({self._format_size(removed)}) count neither in the fit "
            "nor in the p-values."
        )
        return sample.select_rows(np.delete(np.arange(len(sample)), removed))

    def describe_cluster(self, indices: Ints) -> str:
        """Name these rows of `whole` by their medians, in the features where those differ most."""
        rows, names = self.whole.rows, self.training.feature_names
        center = np.median(rows[indices], axis=0)
        others = np.delete(rows, indices, 0)
        offsets = np.abs(center - np.median(others, axis=0))
        shifts = offsets / np.maximum(others.std(axis=0), 1e-3 * offsets + np.finfo(float).tiny)
        shifts[list(self.whole.categorical)] = 0.0
        location = ", ".join(
            f"{quote_text(names[index]) if names else f'feature {index}'} = {center[index]:.4g}"
            for index in np.argsort(-shifts, kind="stable")[:MAX_DESCRIBED_FEATURES].tolist()
            if shifts[index] >= shifts.max() / 2
        )
        return (
            f"A cluster of training rows ({self._format_size(indices)}) lies apart, around "
            f"{location}. For new rows it is learnt as normal, with reduced weights. If these rows "
            "are anomalies, confirm them (data.review) or set model.trim."
        )

    def _format_size(self, indices: Ints) -> str:
        fraction = self.whole.weights[indices].sum() / self.whole.weights.sum()
        count = format_count(int(self.whole.duplicate_counts[indices].sum()), "row")
        if len(self.whole) < len(self.row_hashes):
            count = f"about {format_count(round(fraction * self._row_count), 'row')}"
        return f"{count}, or {fraction:.1%}"

    def describe_unused_rows(self) -> list[str]:
        """Return the notes on the rows that cannot be trained on, and on those not sampled."""
        training, notes = self.training, []
        anomaly_count = np.count_nonzero(training.confirmed == 1)
        if count := len(training.rows) - self._row_count - int(anomaly_count):
            cause = "an infinity or no values"
            cause += "" if training.weights is None else ", or weight 0"
            notes.append(f"Training left out {format_count(count, 'row')} with {cause}.")
        if len(self.row_hashes) > self.fit_size:
            notes.append(
                f"With model.gamma left to auto, the fit uses a sample of {len(self.fitted):,} of "
                f"the {len(self.row_hashes):,} distinct rows, and {len(self.reference):,} "
                "calibrate it."
            )
        return notes
