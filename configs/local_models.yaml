title: One bandwidth cannot fit two regimes
description: >-
  One regime is a hundred times tighter than the other. A kernel wide enough for the loose regime
  cannot see the anomalies around the tight one, and a kernel narrow enough for those flags the
  loose regime's normal rows. A local model for each regime needs no such compromise.
seed: 0

synthetic:
  groups:
    tight: &tight {kind: gaussian, use: train, rows: 400, mean: [0, 0], std: 0.02}
    loose: &loose {kind: gaussian, use: train, rows: 400, mean: [14, 0], std: 2}
    fresh_tight: {<<: *tight, use: test}
    fresh_loose: {<<: *loose, use: test}
    near_tight: {kind: scattered, use: test, rows: 30, around: tight, distance: [4, 7]}
    near_loose: {kind: scattered, use: test, rows: 30, around: loose, distance: [4, 6]}

model: {regimes: 2, trim: 0}
baselines: [mahalanobis, lof]

sweep:
  regimes: [1, 2]
  gamma:
    values: {start: 0.01, stop: 100000, count: 8}
    set: {model.regimes: 1}
