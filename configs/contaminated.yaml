title: A contaminated reference set
description: >-
  The reconstructed reference set, with anomalies of the clustered kind mixed in unlabelled. The
  boundary takes them in unless ν is large enough to leave them out, or they are trimmed first.
seed: 0

synthetic:
  groups:
    dense: &dense {kind: gaussian, use: train, rows: 240, mean: [0, 0], std: 0.8}
    sparse: &sparse {kind: gaussian, use: train, rows: 120, mean: [9, 0], std: 1.5}
    fresh_dense: {<<: *dense, use: test, rows: 120}
    fresh_sparse: {<<: *sparse, use: test, rows: 60}
    scattered: {kind: scattered, use: test, rows: 6, around: [dense, sparse], distance: [3, 5]}
    cluster: {kind: cluster, use: test, rows: 6, mean: [4, 8], std: 0.15}
    contamination: {kind: cluster, use: train, rows: 10, mean: [4, 8], std: 0.15}

preprocess: {scale: none}
model: {nu: 0.1, bandwidth: 1}
threshold: {rule: boundary}
baselines: [mahalanobis, lof]

repeats: 5
sweep:
  contamination:
    grid:
      synthetic.groups.contamination.rows: [0, 5, 10, 20, 40]
      nu: [0.05, 0.1, 0.2, 0.5]
  trim: [0, 0.03, 0.05, 0.1]
