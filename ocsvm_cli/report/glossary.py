"""The definition of each metric, which is shown where the metric first appears."""

DEFINITIONS = {
    "score": "Score: higher is more abnormal.",
    "p_value": "P-value: the fraction of normal rows that score as high.",
    "auc": "AUC: the chance that an anomaly scores above a normal row; 0.5 is guessing.",
    "average_precision": "Average precision: the precision, averaged over the anomalies' ranks.",
    "vus_pr": "VUS-PR: an average precision that also credits rows just beside an anomaly.",
    "smoothed_vus_pr": "Smoothed VUS-PR: that of the smoothed score, which uses later rows too.",
    "precision_at_k": "Precision at k: with k anomalies, their fraction of the k highest scores.",
    "precision": "Precision: the fraction of flagged rows that are anomalies.",
    "recall": "Recall: the fraction of anomalies that are flagged.",
    "false_alarm_rate": "False-alarm rate: the fraction of normal rows that are flagged.",
    "delay": "Delay: the rows from an event's start to its first alert.",
    "low": "Low, high: the 95% interval of the mean over the seeds.",
    "mean_rank": "Mean rank: a detector's rank on each data set, averaged; 1 is best.",
    "wins": "Wins, ties, losses: data sets where the first detector is better, equal or worse.",
    "nemenyi_p_value": "Each p is the chance of so large a difference between equal detectors.",
    "nearest_normal": "Nearest normal: the value in the most similar rows that the model accepts.",
    "percentile": "Percentile: the percentage of those rows with a lower value.",
    "contribution": "Contribution: the feature's fraction of the row's distance from normal.",
}
"""By column name."""
ALIASES = {
    **dict.fromkeys(("validation_auc", "test_auc"), "auc"),
    "test_precision": "precision",
    "test_recall": "recall",
    "auc_low": "low",
}


class Glossary:
    """The definitions that one page or one command's output has not shown yet."""

    def __init__(self) -> None:
        self._pending = dict(DEFINITIONS)

    def define_terms(self, names: list[str]) -> list[str]:
        """Return the definitions of those of `names` that are new."""
        texts = (self._pending.pop(ALIASES.get(name, name), "") for name in names)
        return list(filter(None, texts))
