"""Removing what the context columns, such as a holiday or a set point, say to expect."""

from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.timeseries.views.compiled import add_product

MAX_LEVELS = 64
"""Of a categorical context column, the most frequent levels get an effect each."""
RIDGE = 1e-6


@dataclass(frozen=True, eq=False)
class ContextEffects:
    """A linear regression of each numeric feature on the context features."""

    features: Ints
    """The context feature of each regressor."""
    levels: Floats
    """The category code that each regressor indicates; NaN for a number."""
    means: Floats
    coefficients: Floats
    """Shape (feature, regressor)."""

    @classmethod
    def fit(cls, rows: Floats, context: Ints, categorical: Ints) -> ContextEffects:
        """Regress the columns of `rows` that are not `categorical` on those in `context`."""
        features, levels = [], []
        for index in context.tolist():
            codes = np.array([np.nan])
            if index in categorical:
                codes, counts = np.unique(
                    rows[~np.isnan(rows[:, index]), index], return_counts=True
                )
                codes = codes[np.argsort(-counts, kind="stable")[:MAX_LEVELS]]
            features += [index] * len(codes)
            levels += codes.tolist()
        means, coefficients = np.zeros(len(features)), np.zeros((rows.shape[1], len(features)))
        effects = cls(np.array(features, np.intp), np.array(levels), means, coefficients)
        regressors = effects._encode_rows(rows)
        means[:] = regressors.mean(axis=1)
        scales = np.abs(regressors - means[:, None]).max(axis=1) + np.finfo(float).tiny
        regressors = (effects._encode_rows(rows) / scales[:, None]).T
        for index in np.setdiff1d(np.arange(rows.shape[1]), np.r_[context, categorical]):
            if (is_known := np.isfinite(rows[:, index])).any():
                inputs = regressors[is_known] - regressors[is_known].mean(axis=0)
                gram = inputs.T @ inputs + RIDGE * np.eye(len(features))
                coefficients[index] = np.linalg.solve(gram, rows[is_known, index] @ inputs) / scales
        return effects

    def remove_effects(self, rows: Floats) -> Floats:
        """Return `rows` as they would be in an average context, and NaN for the context itself."""
        adjusted = rows.T.copy()
        add_product(adjusted, -self.coefficients, self._encode_rows(rows))
        adjusted[self.features] = np.nan
        return np.ascontiguousarray(adjusted.T)

    def _encode_rows(self, rows: Floats) -> Floats:
        """Return the centered regressors, shape (regressor, row). An unknown one is average."""
        values, levels = rows.T[self.features], self.levels[:, None]
        centered = np.where(np.isnan(levels), values, values == levels) - self.means[:, None]
        return np.ascontiguousarray(np.where(np.isfinite(values), centered, 0.0))
