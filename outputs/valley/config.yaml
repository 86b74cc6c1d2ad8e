seed: 3
preprocess: {scale: zscore, stretch: true}
model: {nu: 0.05, gamma: 1.0, trim: auto, kernel: rbf, degree: 3, coef0: 0.0, regimes: 1,
  views: auto}
solver: {name: exact, tol: 1.0e-06}
threshold: {rule: boundary, rate: 0.05, adaptive: false}
title: The valley between two regimes
description: Normal days are calm or stressed. The abnormal ones lie in the valley
  between, next to the overall mean, where Mahalanobis distance takes them for the
  most normal of all.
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
    calm:
      kind: regime
      rows: 500
      mean: [-2.5, -2.5]
      covariance:
      - [0.18, 0.07]
      - [0.07, 0.18]
    stress:
      kind: regime
      rows: 500
      mean: [2.5, 2.5]
      covariance:
      - [0.22, -0.09]
      - [-0.09, 0.22]
    valley:
      kind: valley
      rows: 30
      covariance:
      - [0.1, 0.0]
      - [0.0, 0.1]
      between: [calm, stress]
features: auto
walk_forward: {enabled: auto, growing: false}
alerts: {}
baselines: [mahalanobis]
sweep:
  nu:
    values: ['0.02', '0.03', '0.05', '0.08', '0.12', '0.2']
    grid: {}
    set: {}
  gamma:
    values: ['0.1', '0.25', '0.5', '1', '2', '4', '8']
    grid: {}
    set: {}
repeats: 1
