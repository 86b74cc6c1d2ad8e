"""A model for each entity. One that is too short or broken is skipped, with its cause."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.model.scores import Predictions, Scores, apply_threshold
from ocsvm_cli.parallel.processes import run_jobs
from ocsvm_cli.pipeline.members import Pipeline
from ocsvm_cli.pipeline.planning import FeaturePlan
from ocsvm_cli.pipeline.results import ScoringOptions, ScoringResult, TrainingResult
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.tables.table import Table
lazy from ocsvm_cli.timeseries.update.feature_rows import compute_appended_rows

MIN_ENTITY_ROWS = 20
"""With fewer training rows, no p-value can reach the default rate."""
MAX_ENTITIES = 10_000
MAX_ENTITY_NOTES = 5
MIN_PARALLEL_ROWS = 100
"""For fewer rows an entity, sending its model to a process and back costs more than scoring."""

type FitFunction = Callable[[Table, FeaturePlan], TrainingResult]


def map_entities[Result](
    jobs: Mapping[str, Callable[[], Result]], progress: Progress, is_parallel: bool = True
) -> tuple[dict[str, Result], dict[str, str]]:
    """Run each entity's job. Return the results, and the causes of the failures."""
    names, calls = list(jobs), list(jobs.values())
    outcomes: dict[str, Any] = dict.fromkeys(jobs)
    finished = run_jobs(_try_job, calls) if is_parallel else enumerate(map(_try_job, calls))
    for count, (index, outcome) in enumerate(finished, 1):
        outcomes[names[index]] = outcome
        progress("Entities", count / len(names))
    causes = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    return {name: each for name, each in outcomes.items() if name not in causes}, causes


def take_entity(table: Table, indices: Ints) -> Table:
    """Return one entity's rows as a table without entities and notes."""
    return replace(table, entities=None, notes=()).select_rows(indices)


def fit_entities(
    fit_member: FitFunction, table: Table, plan: FeaturePlan, progress: Progress
) -> TrainingResult:
    """Fit each entity of `table` with `fit_member`, and combine the results."""
    groups = table.group_rows()
    if len(groups) > MAX_ENTITIES:
        raise InputError(
            f"There are {len(groups):,} entities, and the limit is {MAX_ENTITIES:,}. Check that "
            "data.entity names a ticker or machine, not a row identifier."
        )
    jobs = {
        name: partial(_fit_entity, fit_member, take_entity(table, indices), plan)
        for name, indices in groups.items()
    }
    results, skipped = map_entities(jobs, progress)
    skipped |= dict.fromkeys(table.empty_entities, "It has no values.")
    if not results:
        raise InputError(f"No entity could be fitted. {describe_entities(skipped)[0]}")
    first_name, first = next(iter(results.items()))
    pipeline = replace(first.pipeline, members={n: r.pipeline.member for n, r in results.items()})
    scored, notes = None, (*table.notes, *describe_entities(skipped, "is skipped"))
    if parts := {name: each.scored for name, each in results.items() if each.scored}:
        scored = combine_scores(pipeline, table, groups, parts, skipped)
        scored, notes = apply_pooled_fdr(scored, pipeline.settings.threshold), scored.source.notes
    note = f"Each of {len(results):,} entities has its own model: {format_list(list(results), 5)}."
    ordered = [*list(results.items())[1:], (first_name, first)]  # the reported fit comes last
    return replace(
        first,
        last_fits={name: each.reported_fit for name, each in results.items()},
        pipeline=pipeline,
        notes=(*notes, note),
        fits=[fit._replace(entity=name) for name, each in ordered for fit in each.fits],
        scored=scored,
        skipped_entities=skipped,
    )


def score_entities(
    pipeline: Pipeline, table: Table, options: ScoringOptions, progress: Progress
) -> ScoringResult:
    """Score each entity of `table` with its own pipeline, and combine the results."""
    if table.entities is None:
        raise InputError(
            f"The model has one fit for each of {format_list(pipeline.entities, 3)}, and "
            f"{table.source} has no column that names the entity. Add it, or set data.entity."
        )
    groups = table.group_rows()
    tables = {name: take_entity(table, groups[name]) for name in groups if name in pipeline.members}
    is_parallel, features = len(table) >= MIN_PARALLEL_ROWS * len(tables), {}
    if pipeline.is_dated and not is_parallel:
        updates = {n: (pipeline.series[n].history.lookback, rows) for n, rows in tables.items()}
        features = compute_appended_rows(updates, pipeline.feature_specs)
    jobs = {}
    for name, rows in tables.items():
        single = pipeline.select_entity(name)
        options = replace(options, features=features.get(name))
        jobs[name] = partial(single.member.score_table, single, rows, options, skip_progress)
    results, skipped = map_entities(jobs, progress, is_parallel)
    if skipped and not results:
        raise InputError(describe_entities(skipped)[0])
    skipped |= {name: "The model has no fit for it." for name in groups if name not in jobs}
    members = pipeline.members | {name: each.pipeline.member for name, each in results.items()}
    scored = combine_scores(replace(pipeline, members=members), table, groups, results, skipped)
    return apply_pooled_fdr(scored, options.threshold)


def _try_job[Result](job: Callable[[], Result]) -> Result | str:
    try:
        return job()
    except (InputError, FitError) as error:
        return str(error)


def _fit_entity(fit_member: FitFunction, table: Table, plan: FeaturePlan) -> TrainingResult:
    row_count = len(table)
    if row_count >= MIN_ENTITY_ROWS:
        training = fit_member(table, plan)
        if member := training.pipeline.series.get(None):
            row_count = member.history.walk.memory.row_count
        else:
            row_count = int(training.reported_fit.training.find_usable_rows().sum())
        if row_count >= MIN_ENTITY_ROWS:
            return training
    raise InputError(f"It has {row_count} rows to train on, and needs {MIN_ENTITY_ROWS}.")


def combine_scores(
    pipeline: Pipeline,
    table: Table,
    groups: Mapping[str, Ints],
    results: Mapping[str, ScoringResult],
    skipped: dict[str, str],
) -> ScoringResult:
    """Return the `results` of the entities, whose rows in `table` are `groups`, as one."""
    rows = np.full((len(table), len(pipeline.feature_specs)), np.nan)
    scores_type = next((type(each.predictions.scores) for each in results.values()), Scores)
    predictions = Predictions.create_unscored(len(table), scores_type)
    previous_prices = defaultdict[str, Floats](lambda: np.full(len(table), np.nan))
    codes = np.zeros(len(table), np.intp)
    for name, result in results.items():
        rows[groups[name]] = result.rows
        codes[groups[name]] = 0 if result.alert_codes is None else result.alert_codes
        predictions.assign_rows(groups[name], result.predictions)
        for key, prices in result.previous_prices.items():
            previous_prices[key][groups[name]] = prices
    notes = {
        name: " ".join(each.source.notes) for name, each in results.items() if each.source.notes
    }
    table = table.add_notes(*describe_entities(skipped, "is skipped"), *describe_entities(notes))
    scored = ScoringResult(pipeline, table, rows, predictions, dict(previous_prices), skipped)
    alerts = [(name, a) for name, result in results.items() for _, a in result.finished_alerts]
    return replace(scored, alert_codes=codes, finished_alerts=alerts)


def apply_pooled_fdr(scored: ScoringResult, threshold: ThresholdConfig) -> ScoringResult:
    """`threshold.fdr` holds over the whole file, not within each entity."""
    if threshold.fdr is None:
        return scored
    predictions = apply_threshold(scored.predictions.scores, threshold)
    for name, indices in scored.source.group_rows().items():
        if len(flagged := indices[predictions.flag[indices]]) and name in scored.pipeline.members:
            scores = predictions.scores.select_rows(flagged)
            model = scored.pipeline.members[name].model
            model.add_reasons(scores, scored.rows[flagged], predictions.flag[flagged])
            predictions.scores.assign_rows(flagged, scores)
    return replace(scored, predictions=predictions)


def describe_entities(texts: Mapping[str, str], verb: str = "") -> list[str]:
    """Return a note for each distinct text, with the entities that it applies to."""
    names_by_text: dict[str, list[str]] = {}
    for name, text in texts.items():
        names_by_text.setdefault(text, []).append(name)
    notes = [
        f"Entity {quote_text(names[0])}"
        + (f" (and {len(names) - 1:,} more)" if len(names) > 1 else "")
        + f"{verb and ' '}{verb}: {text}"
        for text, names in names_by_text.items()
    ]
    if len(notes) > MAX_ENTITY_NOTES:
        rest = [name for names in list(names_by_text.values())[MAX_ENTITY_NOTES:] for name in names]
        notes[MAX_ENTITY_NOTES:] = [f"Notes like these also apply to {format_list(rest)}."]
    return notes
