"""What the training data's columns are. A model stores it, and reads all later data by it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Self

from ocsvm_cli.config.section import Section

type Role = Literal[
    "feature", "context", "date", "label", "confirmed", "weight", "group", "entity", "ticker", "id",
    "excluded",
]  # fmt: skip


class Column(Section):
    """One column of a file in one role, under the name that the file gives it."""

    name: str
    role: Role = "feature"
    type: Literal["number", "category", "date", "text"] = "number"
    unit: str | None = None
    """The unit to which numbers are converted, and which a bare number has."""
    status_words: tuple[str, ...] = ()
    """Further cells that mean a missing value, in lower case."""
    reason: str | None = None
    """Why the column is no feature."""


class Schema(Section):
    """The columns and the dialect of the training data. The default is no prior knowledge."""

    encoding: str | None = None
    separator: str | None = None
    has_header: bool = True
    expected_columns: tuple[str, ...] = ()
    """Those that a model reads, named as in the table: `spx.Close` after a join."""
    columns: tuple[Column, ...] = ()

    def select_columns(self, *roles: Role) -> list[Column]:
        """Return the columns that have one of `roles`."""
        return [column for column in self.columns if column.role in roles]

    def list_names(self, *roles: Role) -> list[str]:
        """Return the names of the columns that have one of `roles`."""
        return [column.name for column in self.select_columns(*roles)]

    def assign_roles(self, roles: Mapping[str, tuple[Role, str | None]]) -> Self:
        """Return the schema in which the named columns have these roles, for these reasons."""
        fields = {name: {"role": role, "reason": why} for name, (role, why) in roles.items()}
        columns = (column.model_copy(update=fields.get(column.name)) for column in self.columns)
        return self.model_copy(update={"columns": tuple(dict.fromkeys(columns))})

    def require_columns(self, names: Iterable[str]) -> Self:
        """Return the schema of a model that reads the table's columns `names`."""
        return self.model_copy(update={"expected_columns": tuple(names)})


def merge_schemas(schemas: Sequence[Schema]) -> Schema:
    """Return the columns of several files. A name whose units disagree keeps none."""
    if len(schemas) == 1:
        return schemas[0]
    columns: dict[tuple[str, Role], Column] = {}
    for column in (column for schema in schemas for column in schema.columns):
        if columns.setdefault(key := (column.name, column.role), column).unit != column.unit:
            columns[key] = column.model_copy(update={"unit": None})
    return schemas[0].model_copy(update={"columns": tuple(columns.values())})
