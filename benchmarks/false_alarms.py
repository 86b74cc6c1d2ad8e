"""False-alarm rates, false discovery rates and recall of the defaults, on generated tables.

python -m benchmarks.false_alarms [--rows 1000] [--seeds 20] [--review]
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.measure import print_table
from ocsvm_cli import OneClassSVM
from ocsvm_cli.model.scores import compute_fdr_level

NORMAL_COUNT, ANOMALY_COUNT = 1000, 100
"""The rows of each scored batch."""
FDR = 0.1
CONTAMINATION_FRACTION = 0.1


def draw_mixed_rows(rng, count):
    """Two categories, of 4 and of up to 5,000 levels, and three Gaussian columns."""
    levels = rng.choice(4, count, p=[0.6, 0.3, 0.09, 0.01]), rng.zipf(1.5, count) % 5000
    return np.c_[*levels, rng.standard_normal((count, 3))]


def draw_zero_inflated_rows(rng, count):
    """Two Gaussian columns, and two log-normal amounts that are 0 in 96% of the rows."""
    amounts = rng.lognormal(3, 1, (count, 2)) * (rng.random((count, 2)) < 0.04)
    return np.c_[rng.standard_normal((count, 2)), amounts]


def draw_duplicated_rows(rng, count):
    """Gaussian rows with a geometric number of copies, 2.5 on average."""
    return np.repeat(rng.standard_normal((count, 5)), rng.geometric(0.4, count), axis=0)[:count]


def draw_incomplete_rows(rng, count):
    """Eight Gaussian columns of correlation 0.5, with 20% of the cells missing."""
    rows = rng.standard_normal((count, 8)) + rng.standard_normal((count, 1))
    return np.where(rng.random(rows.shape) < 0.2, np.nan, rows)


def draw_directions(rng, count, dimension):
    rows = rng.standard_normal((count, dimension))
    return rows / np.linalg.norm(rows, axis=1)[:, None]


DISTRIBUTIONS = {
    "gaussian": lambda rng, n: rng.standard_normal((n, 10)),
    "heavy_tailed": lambda rng, n: rng.standard_t(2, (n, 4)),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, (n, 3)),
    "zero_inflated": draw_zero_inflated_rows,
    "rare_binary": lambda rng, n: 1.0 * (rng.random((n, 12)) < 0.01),
    "binary": lambda rng, n: 1.0 * (rng.random((n, 8)) < 0.3),
    "counts": lambda rng, n: 1.0 * rng.poisson([0.3, 1, 3, 10], (n, 4)),
    "duplicates": draw_duplicated_rows,
    "point_mass": lambda rng, n: (rng.standard_normal((n, 3)) + 6) * (rng.random((n, 1)) < 0.7),
    "small_regime": lambda rng, n: rng.standard_normal((n, 3)) + 12 * (rng.random((n, 1)) < 0.08),
    "categories": draw_mixed_rows,
    "missing": draw_incomplete_rows,
    "200_columns": lambda rng, n: rng.standard_normal((n, 200)),
}
OUTLIERS = {
    "shell": lambda rng, n, d: draw_directions(rng, n, d) * (rng.uniform(5, 12, (n, 1)) + d**0.5),
    "box": lambda rng, n, d: rng.uniform(-20, 20, (n, d)),
    "wide_gaussian": lambda rng, n, d: 12 * rng.standard_normal((n, d)),
}


def measure_false_alarms(name, row_count, seed, with_review=False):
    """Return the false-alarm rates at 5% and 1%, and the false discovery proportion.

    `with_review` confirms the top 20 training rows as normal, and adds five confirmed anomalies.
    """
    rng, categorical = np.random.default_rng(seed), [0, 1] if name == "categories" else None
    rows = DISTRIBUTIONS[name](rng, row_count)
    detector = OneClassSVM(categorical=categorical).fit(rows)
    if with_review:
        anomalies, confirmed = DISTRIBUTIONS[name](rng, 5), np.full(row_count, np.nan)
        anomalies[:, -1] += 3 * np.nanstd(rows[:, -1])
        confirmed[np.argsort(-detector.anomaly_score(rows))[:20]] = 0
        detector.fit(np.vstack([rows, anomalies]), confirmed=np.r_[confirmed, np.ones(5)])
    batch = DISTRIBUTIONS[name](rng, NORMAL_COUNT + ANOMALY_COUNT)
    batch[NORMAL_COUNT:, -1] = 1e9
    p_values = detector.p_value(batch)
    discoveries, normal = p_values <= compute_fdr_level(p_values, FDR), p_values[:NORMAL_COUNT]
    false_fraction = discoveries[:NORMAL_COUNT].sum() / max(discoveries.sum(), 1)
    return np.mean(normal <= 0.05), np.mean(normal <= 0.01), false_fraction


def measure_contaminated_fit(kind, dimension, row_count, seed):
    """Return the fractions of new outliers and of new normal rows that are flagged at 5%."""
    rng, outlier_count = np.random.default_rng(seed), int(CONTAMINATION_FRACTION * row_count)
    rows = rng.standard_normal((row_count, dimension))
    rows[:outlier_count] = OUTLIERS[kind](rng, outlier_count, dimension)
    detector = OneClassSVM().fit(rows)
    batches = OUTLIERS[kind](rng, 500, dimension), rng.standard_normal((NORMAL_COUNT, dimension))
    return [np.mean(detector.predict(batch) == -1) for batch in batches]


def format_mean_percentages(measure, arguments, seed_count):
    means = np.mean([measure(*arguments, seed) for seed in range(seed_count)], axis=0)
    return [f"{100 * mean:.1f}" for mean in means]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000, help="training rows")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--review", action="store_true", help="with confirmed rows")
    options = parser.parse_args()
    row_count, seed_count = options.rows, options.seeds
    measure = partial(measure_false_alarms, with_review=options.review)
    print_table(
        ["distribution", "flagged at 5%", "flagged at 1%", "FDR at 10%"],
        (
            [name, *format_mean_percentages(measure, (name, row_count), seed_count)]
            for name in DISTRIBUTIONS
        ),
    )
    cases = [(kind, dimension) for kind in OUTLIERS for dimension in (2, 5, 20)]
    print_table(
        ["outliers", "columns", "outliers flagged", "normal rows flagged"],
        (
            [
                *case,
                *format_mean_percentages(measure_contaminated_fit, (*case, row_count), seed_count),
            ]
            for case in cases
        ),
    )


if __name__ == "__main__":
    main()
