"""The commands that write a model file or describe one."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.arguments import Json, ModelPath, Source, load_source
from ocsvm_cli.errors import FitError
from ocsvm_cli.files import check_output_not_input, write_atomically
from ocsvm_cli.formatting import format_count
lazy from ocsvm_cli.experiment.dataset import load_dataset
lazy from ocsvm_cli.experiment.results import summarize_training
lazy from ocsvm_cli.model.model import FittedModel
lazy from ocsvm_cli.pipeline import Member, Pipeline, SeriesModel, fit_pipeline
lazy from ocsvm_cli.pipeline.alerts import list_open_alerts
lazy from ocsvm_cli.report import summary_text
lazy from ocsvm_cli.report.display_tables import build_display_table
lazy from ocsvm_cli.storage.libsvm_export import format_libsvm_model, format_libsvm_rows
lazy from ocsvm_cli.storage.model_file import load_model, save_model
lazy from ocsvm_cli.storage.scores_frame import build_alerts_frame
lazy from ocsvm_cli.tables.loading import read_table


def fit_model(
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
        if training.pipeline.is_time_series:
            _print_open_alerts(training.pipeline)
    if not summary["fit"]["converged"]:
        terminal.print_warnings(summary_text.describe_certificate(summary["fit"]))
    terminal.print_warnings(*summary["warnings"].values())
    if config.solver.name == "exact" and not training.pipeline.converged:
        raise FitError(f"{model} is not written. Raise solver.tol or solver.max_iter.")
    save_model(training.pipeline, model)
    terminal.print_message(f"Model: {model}")


def _print_open_alerts(pipeline: Pipeline) -> None:
    """The saved model keeps these alerts, so `score --fail-if-alert` would exit with 3."""
    if alerts := list_open_alerts(pipeline):
        frame = build_alerts_frame(alerts, pipeline)
        terminal.print_display_table(build_display_table("alerts", frame))
        terminal.print_sentences(
            "These alerts are open at the last training row. If that state is normal, run "
            "`ocsvm accept`."
        )


def inspect_model(model: ModelPath, json: Json = False) -> None:
    """Show what a model file holds."""
    loaded = load_model(model)
    pipeline = loaded.pipeline
    settings, first = pipeline.settings, pipeline.member
    calibration = first.model.calibration
    overview: dict[str, object] = {
        "format": loaded.format_version,
        "written_by": f"ocsvm {loaded.written_by}",
        "kind": pipeline.kind,
        "features": pipeline.names,
        "kernel": settings.model.kernel,
        "solver": settings.solver.name,
        **settings.preprocess.model_dump(include={"scale", "pca"}),
        **settings.threshold.model_dump(),
        "reference_scores": calibration and len(calibration.reference.scores),
        "smallest_p_value": calibration and calibration.reference.min_p_value,
        "last_day": _format_last_date(first),
    }
    entities = [
        {
            "entity": name,
            "last_day": _format_last_date(each),
            "boundaries": _describe_boundaries(each.model),
        }
        for name, each in pipeline.members.items()
        if name is not None
    ]
    if (panel := pipeline.panel) and panel.fit:
        pooled = {"boundaries": _describe_boundaries(panel.fit.model)}
        for name, time in panel.last_times.items():
            last_day = str(panel.prices.dates[panel.times.searchsorted(time)])
            entities.append({"entity": name, "last_day": last_day, **pooled})
    boundaries = _describe_boundaries(first.model)
    schema = pipeline.input_schema.model_dump(exclude={"expected_columns"})
    alerts = build_alerts_frame(list_open_alerts(pipeline), pipeline)
    if json:
        details = {"schema": schema, "boundaries": boundaries, "entities": entities}
        terminal.print_json(overview | details | {"alerts": alerts.to_dicts()})
        return
    keys = ["name", "role", "type", "unit", "reason"]
    columns = [[column[key] or "" for key in keys] for column in schema.pop("columns")]
    _print_fields(str(model), overview | {"features": ", ".join(pipeline.names)} | schema)
    terminal.print_table("Columns", keys, columns)
    if alerts.height:
        terminal.print_display_table(build_display_table("alerts", alerts))
    if entities:
        rows = [[str(each["entity"]), str(each["last_day"] or "")] for each in entities]
        terminal.print_table(
            "Entities; --json has their certificates", ["entity", "last row"], rows
        )
        return
    for number, boundary in enumerate(boundaries, start=1):
        _print_fields(f"\nBoundary {number}", boundary)


def _format_last_date(member: Member) -> str | None:
    if isinstance(member, SeriesModel) and member.history.is_dated:
        return str(member.history.lookback.dates[-1])
    return None


def _describe_boundaries(model: FittedModel) -> list[dict[str, object]]:
    return [
        {"nu": svm.nu, "gamma": svm.kernel.gamma, "n_rows": svm.n_rows, **asdict(svm.certificate)}
        for svm in model.svms
    ]


def _print_fields(title: str, fields: dict[str, object]) -> None:
    terminal.print_message(title, color="bold", result=True)
    lines = (f"  {key:<17} {value}" for key, value in fields.items() if value is not None)
    terminal.print_message(*lines, result=True)


def export_model(
    model: ModelPath,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Export these rows instead, scaled as the model needs."),
    ] = None,
) -> None:
    """Write a model, or rows for it, in LIBSVM's format."""
    if out is not None:
        check_output_not_input(out, [model, data or model])
    pipeline = load_model(model).pipeline
    text = format_libsvm_model(pipeline)
    if data is not None:
        table = read_table([data], pipeline.data, pipeline.input_schema)
        text = format_libsvm_rows(pipeline, table)
    elif pipeline.member.model.svms[0].transform.scale is not None:
        terminal.print_warnings(
            "A LIBSVM model cannot hold this model's preprocessing, so give it preprocessed rows: "
            f"ocsvm export {model} --data FILE writes them."
        )
    if data is None and pipeline.settings.threshold.rule == "calibrated":
        terminal.print_warnings(
            "LIBSVM will give this model's margins, but not its calibrated flags. For signs that "
            "are alarms, fit with threshold.rule=boundary."
        )
    if out is None:
        typer.echo(text, nl=False)
    else:
        write_atomically(out, text)
