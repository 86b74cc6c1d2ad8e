"""The columns of scores.csv, and of the tables that quote its rows."""

SCORE_COLUMN_TYPES: dict[str, type] = {
    **dict.fromkeys(("row", "input_row", "flag"), int),
    **dict.fromkeys(("score", "smoothed_score", "margin", "p_value", "level", "label"), float),
}
"""Every other column of scores.csv is text, so that an identifier such as 007 is preserved."""
RESERVED_COLUMNS = frozenset([*SCORE_COLUMN_TYPES, "entity", "date", "kind", "reason", "alert"])
"""An identifier column with one of these names gets the prefix `input_`."""
