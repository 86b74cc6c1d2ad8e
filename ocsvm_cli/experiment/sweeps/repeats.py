"""`repeats` without a sweep: the config's detectors under each seed, and their means."""

from collections.abc import Sequence

import polars as pl

from ocsvm_cli.config.benchmark import SVM_DETECTOR
from ocsvm_cli.config.schema import Config
from ocsvm_cli.experiment.trials.job import Trial
from ocsvm_cli.experiment.trials.result import TrialResult
from ocsvm_cli.metrics.ranking import estimate_mean, list_metric_names


def list_repeat_trials(config: Config) -> list[Trial]:
    """Return a trial for each detector and seed; none for a single seed."""
    return [
        Trial(config.model_copy(update={"seed": seed}), detector)
        for detector in dict.fromkeys((SVM_DETECTOR, *config.baselines))
        for seed in config.seeds
        if config.repeats > 1
    ]


def build_repeat_tables(
    trials: Sequence[Trial], results: Sequence[TrialResult]
) -> dict[str, pl.DataFrame]:
    """Return the tables `repeats`, a row per trial, and `repeats_summary`, if there are labels."""
    metric_names = list_metric_names(result.metrics for result in results)
    repeats = pl.DataFrame(
        [
            {"detector": trial.detector, "seed": trial.config.seed, "status": result.status}
            | {"n_flagged": result.n_flagged}
            | {metric: result.metrics.get(metric) for metric in metric_names}
            | {"error": result.error}
            for trial, result in zip(trials, results, strict=True)
        ],
        infer_schema_length=None,
    )
    summary_rows = [
        (detector, metric, *estimate_mean(group[metric].to_list())[:3])
        for (detector,), group in repeats.group_by("detector", maintain_order=True)
        for metric in metric_names
        if (group["status"] == "ok").all() and not group[metric].has_nulls()
    ]
    if not summary_rows:
        return {"repeats": repeats}
    columns = ["detector", "metric", "mean", "low", "high"]
    return {
        "repeats": repeats,
        "repeats_summary": pl.DataFrame(summary_rows, columns, orient="row"),
    }
