"""What the training data's columns are. A model stores it, and reads all later data by it."""

from collections.abc import Sequence
from typing import Literal, Self

from ocsvm_cli.config.section import Section

type KeyRole = Literal["label", "confirmed", "weight", "group", "entity", "ticker"]
"""The roles that one column at most has."""
type Role = KeyRole | Literal["feature", "context", "date", "id", "excluded"]


class Column(Section):
    """One column of a file, under the name that the file gives it."""

    name: str
    role: Role = "feature"
    type: Literal["number", "category", "date", "text"] = "number"
    unit: str | None = None
    """The unit to which numbers are converted, and which a bare number has."""
    reason: str | None = None
    """Why the column is no feature."""


class Schema(Section):
    """The columns and the dialect of the training data."""

    columns: tuple[Column, ...] = ()
    encoding: str | None = None
    separator: str | None = None
    expected_columns: tuple[str, ...] = ()
    """The columns that a model reads, as its table names them: `spx.Close` after a join."""

    def list_names(self, *roles: Role) -> list[str]:
        """Return the names of the columns that have one of `roles`."""
        return [column.name for column in self.columns if column.role in roles]

    def require_columns(self, names: Sequence[str]) -> Self:
        """Return the schema of a model that reads the table's columns `names`."""
        return self.model_copy(update={"expected_columns": tuple(names)})
