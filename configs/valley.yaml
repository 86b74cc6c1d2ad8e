title: The valley between two regimes
description: >-
  Normal days are calm or stressed. The abnormal ones lie in the valley between, next to the
  overall mean, where Mahalanobis distance takes them for the most normal of all.
seed: 3

synthetic:
  groups:
    calm: {kind: regime, rows: 500, mean: [-2.5, -2.5], covariance: [[0.18, 0.07], [0.07, 0.18]]}
    stress: {kind: regime, rows: 500, mean: [2.5, 2.5], covariance: [[0.22, -0.09], [-0.09, 0.22]]}
    valley: {kind: valley, rows: 30, between: [calm, stress], covariance: [[0.1, 0], [0, 0.1]]}

model: {nu: 0.05, gamma: 1}
threshold: {rule: boundary}

sweep:
  nu: [0.02, 0.03, 0.05, 0.08, 0.12, 0.2]
  gamma: [0.1, 0.25, 0.5, 1, 2, 4, 8]
