seed: 0
preprocess: {scale: zscore, stretch: true}
model: {nu: auto, gamma: auto, trim: auto, kernel: rbf, degree: 3, coef0: 0.0, regimes: 1,
  views: auto}
solver: {name: exact, tol: 1.0e-06}
threshold: {rule: calibrated, rate: 0.01, adaptive: false}
title: The market's day, and each name against the market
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
  prices: {days: 1500, shocks: 10, shock_free_days: 300, tickers: 20}
features: auto
walk_forward: {enabled: auto, growing: false}
alerts: {}
baselines: [mahalanobis]
sweep: {}
repeats: 1
