"""Finding the row of scores.csv that `--row`, `--date` and `--entity` name."""

import re

import polars as pl

from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list, quote_text

YEAR_FIRST_DATE = re.compile(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)(?:[T ]+(\d.*))?)?)?")


def find_row_index(
    scores: pl.DataFrame, row: int | None, date: str | None, entity: str | None
) -> tuple[int, list[str]]:
    """Return the position in `scores` of the requested row, and a note if several match.

    `date` is a year-first date or time, or a prefix of one; of several rows of one entity that
    match, the one with the highest score is returned.
    """
    if (row is None) == (date is None):
        raise InputError("Give either --row N or --date DATE.")
    candidates = scores.with_columns(_index=pl.int_range(pl.len()))
    if entity is not None:
        candidates = _filter_entity(candidates, entity)
    if date is None:
        matches = candidates.filter(row=row)
        if not matches.height:
            owner = "scores.csv" if entity is None else f"the entity {quote_text(entity)}"
            first, last = candidates["row"][0], candidates["row"][-1]
            raise InputError(f"--row {row}: the rows of {owner} are {first} to {last}.")
        return matches["_index"][0], []
    matches = _filter_date(candidates, _normalize_date(date))
    if "entity" in matches.columns and len(names := matches["entity"].unique().sort()) > 1:
        raise InputError(f"--date {date} needs --entity, one of {format_list(names.to_list())}.")
    highest = matches.sort("score", descending=True, nulls_last=True, maintain_order=True)
    note = f"{matches.height:,} rows match --date {date}; this one has the highest score."
    return highest["_index"][0], [note] if matches.height > 1 else []


def _normalize_date(text: str) -> str:
    """Return a date that starts with its year, such as 2020/3/16 or 20200316, in ISO 8601."""
    separated = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text.strip())
    if (match := YEAR_FIRST_DATE.fullmatch(separated)) is None:
        raise InputError(
            f"--date {quote_text(text)} must start with the year, as in 2020-03-16, 2020-03 or "
            "'2020-03-16 09:30'."
        )
    *fields, time = match.groups()
    date = "-".join(field.zfill(2) for field in fields if field)
    return f"{date}T{re.sub(r'^(\d):', r'0\1:', time)}" if time else date


def _filter_entity(scores: pl.DataFrame, entity: str) -> pl.DataFrame:
    if "entity" not in scores.columns:
        raise InputError(f"--entity {entity}: this run has no entities.")
    names = scores["entity"].cast(pl.String)
    if entity not in names:
        choices = format_list(names.unique().sort().to_list())
        raise InputError(f"--entity {quote_text(entity)} is none of {choices}.")
    return scores.filter(names == entity)


def _filter_date(scores: pl.DataFrame, date: str) -> pl.DataFrame:
    if "date" not in scores.columns:
        raise InputError(f"--date {date}: this run's rows have no dates. Use --row.")
    dates = scores["date"].cast(pl.String)
    # A prefix must end at a field boundary: 2020-03-1 is not 2020-03-16.
    is_match = dates.str.contains(rf"^{pl.escape_regex(date)}(\D|$)")
    if is_match.any():
        return scores.filter(is_match)
    nearest = [dates.filter(dates < date).max(), dates.filter(dates > date).min()]
    raise InputError(
        f"--date {date} matches no row of scores.csv. The nearest: "
        f"{' and '.join(str(each) for each in nearest if each is not None)}."
    )
