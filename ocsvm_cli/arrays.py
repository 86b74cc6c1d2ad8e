"""The types of the arrays that the layers pass to each other."""

from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Reals = NDArray[Any]
"""float32 or float64."""
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Dates = NDArray[np.datetime64]
Texts = NDArray[np.str_]

type Aligned[T] = Annotated[T, "aligned"]
"""A field of a stored class. All such fields of one object have the same length."""
type Transient[T] = Annotated[T, "transient"]
"""A field that a model file omits. It has its default after loading."""


class RowArrays:
    """The base of a dataclass whose fields are arrays or `RowArrays`, with an entry per row."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def select_rows(self, indices: Ints | Bools | slice) -> Self:
        """Return the rows at `indices`."""
        fields = [
            values.select_rows(indices) if isinstance(values, RowArrays) else values[indices]
            for values in vars(self).values()
        ]
        return type(self)(*fields)

    def assign_rows(self, indices: Ints | Bools | slice, part: Self) -> None:
        """Overwrite the rows at `indices` with `part`."""
        for name, values in vars(self).items():
            if isinstance(values, RowArrays):
                values.assign_rows(indices, getattr(part, name))
            else:
                values[indices] = getattr(part, name)

    def append_rows(self, *later: Self) -> Self:
        """Return these rows, followed by those of each of `later`."""
        fields = []
        for name, values in vars(self).items():
            parts = [getattr(part, name) for part in later]
            is_nested = isinstance(values, RowArrays)
            fields.append(values.append_rows(*parts) if is_nested else np.concat([values, *parts]))
        return type(self)(*fields)
