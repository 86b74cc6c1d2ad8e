seed: 0
preprocess: {scale: none, stretch: true}
model: {nu: 0.1, gamma: auto, bandwidth: 1.0, trim: auto, kernel: rbf, degree: 3,
  coef0: 0.0, regimes: 1, views: auto}
solver: {name: line_search, tol: 1.0e-06}
threshold: {rule: boundary, rate: 0.05, adaptive: false}
title: A clean reference set
description: Train on normal rows from a dense and a sparse cluster, then test on
  fresh normal rows, scattered anomalies and a tight cluster of them. The tutorial's
  data were not published, so these are a reconstruction.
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
features: auto
walk_forward: {enabled: auto, growing: false}
alerts: {}
baselines: [mahalanobis, robust_mahalanobis, lof, knn, isolation_forest]
sweep:
  nu:
    values: ['0.05', '0.1', '0.2', '0.5']
    grid: {}
    set: {solver.name: exact}
  bandwidth:
    values: ['0.3', '0.6', '1', '2']
    grid: {}
    set: {solver.name: exact}
repeats: 1
