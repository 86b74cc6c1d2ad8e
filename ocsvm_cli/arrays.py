"""Type aliases for the arrays that the layers pass to each other."""

from typing import Annotated, Any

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
