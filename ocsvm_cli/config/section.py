"""What every part of a config has in common."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_DEPTH = 32
NULLS = ("", "~", "null")

type Key = tuple[str, ...]
"""The path to a value, with list indices as text."""
type Locations = dict[Key, str]
"""Where each key was set, as in "config.yaml, line 3". The empty key has the default."""
Auto = Literal["auto"]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(gt=0, lt=1)]


def _parse_off(value: Any) -> Any:
    return None if str(value).lower() in ("off", "false", "no") else value


def wrap_string(value: Any) -> Any:
    """Let a single string stand for a list of it."""
    return [value] if isinstance(value, str) else value


Off = BeforeValidator(_parse_off)
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(wrap_string, json_schema_input_type=str | tuple[str, ...] | None),
]


class Section(BaseModel):
    """Immutable, and strict about unknown keys. A field's docstring is its line in the manual."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )
