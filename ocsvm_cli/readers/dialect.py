"""What a reader takes from the training data, where a later file leaves it open."""

from ocsvm_cli.config.section import Section


class Dialect(Section):
    """How the training file was written, and which columns a model reads."""

    encoding: str | None = None
    separator: str | None = None
    has_header: bool = True
    expected_columns: tuple[str, ...] = ()
    """Named as in the table: `spx.Close` after a join. Empty when training."""
