"""The statistical rules for tables. `--data` holds the directories `adbench` and `oddbench`.

To keep a pass short, it takes 1,500 rows of the narrow ADBench sets.
`python -m benchmarks.table_quality` measures all of them.
"""

import math

import numpy as np

from benchmarks import false_alarms, table_quality
from ocsvm_cli import OneClassSVM

ROW_COUNT, SEED_COUNT = 600, 2
MAX_ROWS, MAX_COLUMNS = 1500, 40


def use_equal_weights(sample, *arguments):
    return np.ones(len(sample))


def iter_whole_fold(sample, seed):
    yield [], sample.weights


def return_no_rows(*arguments):
    return []


def return_first_argument(first, *others):
    return first


MODEL, PREPROCESSING = "ocsvm_cli.model", "ocsvm_cli.preprocessing"
RULES = {
    "rank_view": {f"{MODEL}.rank_view.MAX_RANK_SHARE": 0.0},
    "rank_share_by_negentropy": {f"{MODEL}.rank_view.FULL_SHARE_NEGENTROPY": 1e-9},
    "rank_weight_power": {f"{MODEL}.rank_view.RANK_WEIGHT_POWER": 1},
    "z_scores_beside_ranks": {f"{PREPROCESSING}.normal_scores.Z_SCORE_WEIGHT": 1e-6},
    "neighbor_whitening": {f"{PREPROCESSING}.normal_scores.RIDGE": 1e3},
    "global_view": {f"{MODEL}.global_view.GAIN": 0.0},
    "global_disagreement": {f"{MODEL}.global_view.DISAGREEMENT_POWER": 0},
    "global_asinh": {f"{MODEL}.global_view.ASINH_WEIGHT": 1e-6},
    "confirmed_column_weights": {f"{MODEL}.confirmed.MIN_COLUMN_WEIGHT": 1e6},
    "robust_weights": {f"{MODEL}.svm.compute_robust_weights": use_equal_weights},
    "partial_whitening": {f"{PREPROCESSING}.whitening.WHITENED_WEIGHT": 0.0},
    "asinh_copies": {f"{PREPROCESSING}.whitening.MAX_ASINH_COLUMNS": 0},
    "aspect_ridge": {f"{PREPROCESSING}.whitening.ASPECT_RIDGE": 0.0},
    "fold_sized_covariance": {
        f"{MODEL}.svm.iter_folds": iter_whole_fold,
        f"{MODEL}.rank_view.iter_folds": iter_whole_fold,
    },
    "more_folds_when_small": {f"{MODEL}.folds.SMALL_SAMPLE_SIZE": 0},
    "own_level_count": {
        f"{PREPROCESSING}.categories.CategoryEncoding.leave_one_out": return_first_argument
    },
    "chance_ties": {f"{PREPROCESSING}.unique_rows.MIN_EXPECTED_DUPLICATE_FRACTION": math.inf},
    "point_masses": {f"{PREPROCESSING}.unique_rows.FREQUENT_DUPLICATE_RATIO": math.inf},
    "gross_outliers": {f"{MODEL}.separated_rows.MIN_SPACING_RATIO": math.inf},
    "cluster_extent": {f"{MODEL}.separated_rows.MAX_EXTENT_RATIO": 0.0},
    "cluster_density": {f"{MODEL}.separated_rows.MIN_CORE_FRACTION": 2.0},
    "gap_blocks": {f"{MODEL}.separated_rows.BLOCK_FRACTIONS": (0.0,)},
    "separated_levels": {f"{MODEL}.separated_rows._find_separated_levels": return_no_rows},
    "clusters_stay": {f"{MODEL}.separated_rows._find_clusters": return_no_rows},
    "mean_matching": {f"{MODEL}.samples.impute_by_mean_matching": return_first_argument},
    "missing_value_map": {
        f"{MODEL}.svm_view.SvmView._map_scores": lambda self, scores, *others: scores
    },
}


def draw_expenses(rng, count):
    """A category whose rare levels have larger amounts."""
    levels = rng.choice(3, count, p=[0.82, 0.09, 0.09])
    amounts = np.array([30, 200, 900])[levels] * rng.lognormal(0, 0.3, count)
    return np.c_[levels, np.zeros(count), amounts, rng.standard_normal(count)]


def draw_elongated_regime(rng, count):
    rows, in_regime = rng.standard_normal((count, 3)), rng.random((count, 1)) < 0.15
    return np.where(in_regime, rows * [5, 0.1, 0.1] + [0, 15, 0], rows)


def remove_cells(rng, rows):
    """Every row keeps its first value, so that it has a score."""
    return np.where((rng.random(rows.shape) < 0.2) & (np.arange(rows.shape[1]) > 0), np.nan, rows)


def draw_masked_rows(rng, count):
    return np.where(np.arange(8) < 3, np.nan, rng.standard_normal((count, 8)))


CATEGORY_TABLES = {
    "categories": false_alarms.draw_mixed_rows,
    "expenses": draw_expenses,
    "many_levels": lambda rng, count: 1.0 * rng.integers(0, [200, 150, 300, 10**6], (count, 4)),
}
TABLES = false_alarms.DISTRIBUTIONS | CATEGORY_TABLES | {"elongated": draw_elongated_regime}


def measure_rate(name, draw_rows, seed):
    rng, categorical = np.random.default_rng(seed), [0, 1] if name in CATEGORY_TABLES else None
    categorical = [0, 1, 2] if name == "many_levels" else categorical
    detector = OneClassSVM(categorical=categorical).fit(draw_rows(rng, ROW_COUNT))
    return np.mean(detector.predict(draw_rows(rng, 2000)) == -1)


def measure_calibration():
    """Return the extreme rates over generated tables, and the recall of scattered outliers."""
    rates = [
        np.mean([measure_rate(*table, seed) for seed in range(SEED_COUNT)])
        for table in TABLES.items()
    ]
    recalls = [
        false_alarms.measure_contaminated_fit(kind, dimension, 1000, seed)[0]
        for kind in false_alarms.OUTLIERS
        for dimension, seed in ((2, 0), (2, 1), (2, 2), (5, 0))
    ]
    return {"highest rate": max(rates), "lowest rate": min(rates), "recall": np.mean(recalls)}


def measure_suite(data_directory):
    odd = list(table_quality.read_oddbench(data_directory))
    own = [
        (rows[:MAX_ROWS], labels[:MAX_ROWS])
        for rows, labels in table_quality.read_adbench(data_directory)
        if rows.shape[1] <= MAX_COLUMNS
    ]
    figures = {"OddBench AUC": table_quality.measure_new_rows(OneClassSVM(), odd)[0]}
    figures["own AUC"], figures["own AP"] = table_quality.measure_own_rows(OneClassSVM(), own)
    rng = np.random.default_rng(0)
    incomplete = [(remove_cells(rng, rows), labels) for rows, labels in own]
    figures["incomplete AUC"] = table_quality.measure_own_rows(OneClassSVM(), incomplete)[0]
    figures["confirmed AP"] = table_quality.measure_confirmed_rows(own, 0)[1]
    detector = OneClassSVM().fit(rng.standard_normal((ROW_COUNT, 8)))
    figures["incomplete rate"] = np.mean(detector.predict(draw_masked_rows(rng, 2000)) == -1)
    return {name: 100 * value for name, value in (figures | measure_calibration()).items()}
