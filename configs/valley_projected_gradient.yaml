title: The valley, as it was published
description: >-
  The tutorial's own solver, run for its 900 steps. That is short of the optimum, which the
  report shows beside it.
seed: 3

synthetic:
  groups:
    calm: {kind: regime, rows: 500, mean: [-2.5, -2.5], covariance: [[0.18, 0.07], [0.07, 0.18]]}
    stress: {kind: regime, rows: 500, mean: [2.5, 2.5], covariance: [[0.22, -0.09], [-0.09, 0.22]]}
    valley: {kind: valley, rows: 30, between: [calm, stress], covariance: [[0.1, 0], [0, 0.1]]}

model: {nu: 0.05, gamma: 1}
solver: {name: projected_gradient, max_iter: 900}
threshold: {rule: boundary}

sweep:
  nu:
    values: [0.02, 0.03, 0.05, 0.08, 0.12, 0.2]
    set: {solver.max_iter: 500}
  gamma:
    values: [0.1, 0.25, 0.5, 1, 2, 4, 8]
    set: {solver.max_iter: 600}
