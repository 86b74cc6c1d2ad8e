seed: 0
preprocess: {scale: none, stretch: true}
model: {nu: 0.1, gamma: auto, bandwidth: 1.0, trim: auto, kernel: rbf, degree: 3,
  coef0: 0.0, regimes: 1, views: auto}
solver: {name: exact, tol: 1.0e-06}
threshold: {rule: boundary, rate: 0.05, adaptive: false}
title: A contaminated reference set
description: The reconstructed reference set, with anomalies of the clustered kind
  mixed in unlabelled. The boundary takes them in unless ν is large enough to leave
  them out, or they are trimmed first.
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
    dense:
      use: train
      rows: 240
      mean: [0.0, 0.0]
      std: 0.8
    sparse:
      use: train
      rows: 120
      mean: [9.0, 0.0]
      std: 1.5
    fresh_dense:
      use: test
      rows: 120
      mean: [0.0, 0.0]
      std: 0.8
    fresh_sparse:
      use: test
      rows: 60
      mean: [9.0, 0.0]
      std: 1.5
    scattered:
      kind: scattered
      use: test
      rows: 6
      around: [dense, sparse]
      distance: [3.0, 5.0]
    cluster:
      kind: cluster
      use: test
      rows: 6
      mean: [4.0, 8.0]
      std: 0.15
    contamination:
      kind: cluster
      use: train
      rows: 10
      mean: [4.0, 8.0]
      std: 0.15
features: auto
walk_forward: {enabled: auto, growing: false}
alerts: {}
baselines: [mahalanobis, lof]
sweep:
  contamination:
    grid:
      synthetic.groups.contamination.rows: ['0', '5', '10', '20', '40']
      nu: ['0.05', '0.1', '0.2', '0.5']
    set: {}
  trim:
    values: ['0', '0.03', '0.05', '0.1']
    grid: {}
    set: {}
repeats: 5
