seed: 0
preprocess: {scale: zscore, stretch: true}
model: {nu: auto, gamma: auto, trim: auto, kernel: rbf, degree: 3, coef0: 0.0, regimes: 1,
  views: auto}
solver: {name: exact, tol: 1.0e-06}
threshold: {rule: calibrated, rate: 0.05, adaptive: false}
title: Four scenarios against every baseline
description: 'The default One-Class SVM and each baseline on generated data: anomalies
  in the valley between two regimes, a contaminated reference set, scattered anomalies,
  and a tight cluster of them.'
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
features: auto
walk_forward: {enabled: auto, growing: false}
alerts: {}
baselines: [mahalanobis]
sweep: {}
repeats: 5
benchmark:
  datasets:
  - source: valley
    set: {}
  - source: contaminated
    set: {}
  - source: reference_set
    name: scattered
    set: {synthetic.groups.cluster.rows: '0'}
  - source: reference_set
    name: tight_cluster
    set: {synthetic.groups.scattered.rows: '0'}
  detectors:
    ocsvm:
      set: {}
      params: {}
    mahalanobis:
      set: {}
      params: {}
    robust_mahalanobis:
      set: {}
      params: {}
    lof:
      set: {}
      params: {}
    knn:
      set: {}
      params: {}
    isolation_forest:
      set: {}
      params: {}
  protocols: {}
  metric: auc
  significance: 0.05
