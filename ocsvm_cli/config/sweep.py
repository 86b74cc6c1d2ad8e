"""The sweeps that a config declares."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from ocsvm_cli.config.section import Positive, Section, wrap_string

MAX_TRIALS = 100_000


class LogRange(Section):
    """Values evenly spaced on a log scale."""

    start: Positive
    """The first value."""
    stop: Positive
    """The last value."""
    count: Annotated[int, Field(ge=2, le=MAX_TRIALS)] = 7
    """How many values."""


def _expand_log_range(values: Any) -> Any:
    if isinstance(values, dict):
        span = LogRange.model_validate(values)
        ratio = span.stop / span.start
        steps = (span.start * ratio ** (i / (span.count - 1)) for i in range(span.count))
        values = [f"{value:.6g}" for value in steps]
    return wrap_string(values)


Values = Annotated[
    tuple[Any, ...],
    BeforeValidator(_expand_log_range, json_schema_input_type=list[Any] | LogRange),
    Field(min_length=1),
]


class Sweep(Section):
    """One sweep. A list or a `{start, stop, count}` log range may stand for the whole entry."""

    values: Values | None = None
    """The values of the key that the sweep is named after."""
    grid: dict[str, Values] = Field(default_factory=dict)
    """In place of `values`: several keys with their values; every combination is tried."""
    set: dict[str, Any] = Field(default_factory=dict)
    """Keys that this sweep's trials override, as in `{solver.max_iter: 500}`."""

    @model_validator(mode="after")
    def _check_values_or_grid(self) -> Self:
        if (self.values is None) != bool(self.grid):
            raise ValueError("give either values or grid")
        return self

    def get_axes(self, name: str) -> dict[str, tuple[Any, ...]]:
        """Return the values of each swept key. `name` is the sweep's name."""
        return self.grid if self.values is None else {name: self.values}


def _expand_short_form(entry: Any) -> Any:
    short = not isinstance(entry, dict | Sweep) or (isinstance(entry, dict) and "start" in entry)
    return {"values": entry} if short else entry


def _flatten_dotted_names(entries: Any) -> Any:
    """`model: {trim: [0, 0.1]}` is the sweep `model.trim`; a null removes a sweep."""
    if not isinstance(entries, dict):
        return entries
    flat: dict[str, Any] = {}
    for name, entry in entries.items():
        if isinstance(entry, dict) and not entry.keys() & {"start", *Sweep.model_fields}:
            flat |= {f"{name}.{key}": inner for key, inner in _flatten_dotted_names(entry).items()}
        elif entry is not None:
            flat[name] = entry
    return flat


Sweeps = Annotated[
    dict[
        str,
        Annotated[
            Sweep, BeforeValidator(_expand_short_form, json_schema_input_type=Sweep | Values)
        ],
    ],
    BeforeValidator(_flatten_dotted_names),
]
