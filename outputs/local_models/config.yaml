seed: 0
preprocess: {scale: zscore, stretch: true}
model: {nu: auto, gamma: auto, trim: 0.0, kernel: rbf, degree: 3, coef0: 0.0, regimes: 2,
  views: auto}
solver: {name: exact, tol: 1.0e-06}
threshold: {rule: calibrated, rate: 0.05, adaptive: false}
title: One bandwidth cannot fit two regimes
description: One regime is a hundred times tighter than the other. A kernel wide enough
  for the loose regime cannot see the anomalies around the tight one, and a kernel
  narrow enough for those flags the loose regime's normal rows. A local model for
  each regime needs no such compromise.
data:
  path: []
  test_path: []
  names: []
  kind: auto
  columns: []
  exclude: []
  categorical: []
  context: []
  id: []
  tickers: []
  gaps: []
synthetic:
  groups:
    tight:
      use: train
      rows: 400
      mean: [0.0, 0.0]
      std: 0.02
    loose:
      use: train
      rows: 400
      mean: [14.0, 0.0]
      std: 2.0
    fresh_tight:
      use: test
      rows: 400
      mean: [0.0, 0.0]
      std: 0.02
    fresh_loose:
      use: test
      rows: 400
      mean: [14.0, 0.0]
      std: 2.0
    near_tight:
      kind: scattered
      use: test
      rows: 30
      around: [tight]
      distance: [4.0, 7.0]
    near_loose:
      kind: scattered
      use: test
      rows: 30
      around: [loose]
      distance: [4.0, 6.0]
features: auto
walk_forward: {enabled: auto, growing: false}
alerts: {}
baselines: [mahalanobis, lof]
sweep:
  regimes:
    values: ['1', '2']
    grid: {}
    set: {}
  gamma:
    values: ['0.01', '0.1', '1', '10', '100', '1000', '10000', '100000']
    grid: {}
    set: {model.regimes: '1'}
repeats: 1
