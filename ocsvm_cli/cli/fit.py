"""`fit`: train a model and save it."""

from pathlib import Path
from typing import Annotated

import typer

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.arguments import Json, Source, load_source
from ocsvm_cli.errors import FitError
from ocsvm_cli.files import check_output_not_input
from ocsvm_cli.formatting import format_count
lazy from ocsvm_cli.experiment.dataset import load_dataset
lazy from ocsvm_cli.experiment.results import summarize_training
lazy from ocsvm_cli.pipeline import fit_pipeline
lazy from ocsvm_cli.report import summary_text
lazy from ocsvm_cli.storage.model_file import save_model


def fit(
    model: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the model.")],
    source: Source = None,
    json: Json = False,
) -> None:
    """Train a model, and save it for `score`."""
    source_path, config = load_source(source)
    check_output_not_input(model, [source_path, *config.data.input_paths])
    with terminal.show_progress() as progress:
        table = load_dataset(config).train
        training = fit_pipeline(table, config, progress)
    summary = summarize_training(training)
    terminal.print_message(*summary["notes"], color="dim")
    if json:
        terminal.print_json(summary)
    else:
        features = summary_text.describe_features(training.pipeline.list_used_names())
        terminal.print_sentences(f"Trained on {format_count(len(table), 'row')}. {features}")
        terminal.print_sentences(summary_text.describe_threshold(summary["threshold"]))
    if not summary["fit"]["converged"]:
        terminal.print_warnings(summary_text.describe_certificate(summary["fit"]))
    terminal.print_warnings(*summary["warnings"].values())
    if config.solver.name == "exact" and not training.pipeline.converged:
        raise FitError(f"{model} is not written. Raise solver.tol or solver.max_iter.")
    save_model(training.pipeline, model)
    terminal.print_message(f"Model: {model}")
