"""One fit, with the baselines and the exact solution that it is compared with."""

from dataclasses import dataclass

from ocsvm_cli.baselines.predictions import predict_with_baseline
from ocsvm_cli.config.model import SolverConfig
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError
from ocsvm_cli.experiment.dataset import Dataset
from ocsvm_cli.experiment.trials.svm_trial import fit_and_score
from ocsvm_cli.model.scores import Predictions
from ocsvm_cli.pipeline import ScoringResult, TrainingResult
from ocsvm_cli.progress import Progress


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The results of every detector of a run, on the same rows."""

    config: Config
    dataset: Dataset
    trained: TrainingResult
    scored: ScoringResult
    baselines: dict[str, Predictions]
    optimum: tuple[TrainingResult, ScoringResult] | None
    """The same problem solved exactly, where a tutorial's solver was asked for."""
    baseline_errors: list[str]

    @property
    def detectors(self) -> dict[str, Predictions]:
        """The predictions of each detector, the One-Class SVM first."""
        exact = {} if self.optimum is None else {"ocsvm_exact": self.optimum[1].predictions}
        return {"ocsvm": self.scored.predictions, **exact, **self.baselines}


def evaluate_detectors(
    config: Config,
    dataset: Dataset,
    trained: TrainingResult,
    scored: ScoringResult,
    progress: Progress,
) -> Evaluation:
    """Run the baselines, and the exact solver if another was used, on the same rows."""
    baselines: dict[str, Predictions] = {}
    baseline_errors, optimum = [], None
    rows = trained.scored.rows if trained.scored and not trained.pipeline.entities else None
    for index, name in enumerate(config.baselines):
        progress("Baselines", index / len(config.baselines))
        try:
            result = predict_with_baseline(
                name, config, dataset.train, dataset.test, series_rows=rows
            )
            baselines[name] = result.predictions
        except FitError as error:
            baseline_errors.append(str(error))
    if config.solver.name != "exact":
        exact = config.model_copy(update={"solver": SolverConfig()})
        optimum = fit_and_score(exact, dataset, progress, with_reasons=False)
    return Evaluation(config, dataset, trained, scored, baselines, optimum, baseline_errors)
