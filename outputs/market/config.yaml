seed: 0
preprocess: {scale: zscore, stretch: true}
model: {nu: auto, gamma: auto, trim: auto, kernel: rbf, degree: 3, coef0: 0.0, regimes: 1,
  views: auto}
solver: {name: exact, tol: 1.0e-06}
threshold: {rule: calibrated, rate: 0.02, adaptive: false}
title: Abnormal trading days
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
  prices: {shock_free_days: 300}
features: auto
walk_forward: {enabled: auto, growing: false}
alerts: {}
baselines: [mahalanobis]
sweep: {}
repeats: 1
