"""The failures that users are meant to see: a message that says what to do, and no traceback."""


class InputError(ValueError):
    """Bad usage, config or data. The message names the file, the location and the cause."""


class FitError(RuntimeError):
    """The input was well formed, but no usable model came of it."""
