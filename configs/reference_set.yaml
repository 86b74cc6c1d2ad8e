title: A clean reference set
description: >-
  Train on normal rows from a dense and a sparse cluster, then test on fresh normal rows,
  scattered anomalies and a tight cluster of them. The tutorial's data were not published, so
  these are a reconstruction.
seed: 0

synthetic:
  groups:
    dense: &dense {kind: gaussian, use: train, rows: 240, mean: [0, 0], std: 0.8}
    sparse: &sparse {kind: gaussian, use: train, rows: 120, mean: [9, 0], std: 1.5}
    fresh_dense: {<<: *dense, use: test, rows: 120}
    fresh_sparse: {<<: *sparse, use: test, rows: 60}
    scattered: {kind: scattered, use: test, rows: 6, around: [dense, sparse], distance: [3, 5]}
    cluster: {kind: cluster, use: test, rows: 6, mean: [4, 8], std: 0.15}

preprocess: {scale: none}
model: {nu: 0.1, bandwidth: 1}
threshold: {rule: boundary}
solver: {name: line_search}
baselines: [mahalanobis, robust_mahalanobis, lof, knn, isolation_forest]

sweep:
  nu: {values: [0.05, 0.1, 0.2, 0.5], set: {solver.name: exact}}
  bandwidth: {values: [0.3, 0.6, 1, 2], set: {solver.name: exact}}
