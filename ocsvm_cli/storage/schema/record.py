"""The base class and the array types of stored records."""

from collections.abc import Sized
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainValidator


class Record(BaseModel):
    """Stored data. Validating a runtime object copies its attributes of the same names.

    After renaming a runtime attribute, keep the stored name and add the new one as a
    `validation_alias`.
    """

    model_config = ConfigDict(
        from_attributes=True, validate_by_name=True, extra="forbid", frozen=True, defer_build=True
    )


class DataRecord(Record):
    """A record whose fields are the arguments of a runtime class."""

    runtime_type: ClassVar[type]
    aligned_fields: ClassVar[str]

    def __init_subclass__(cls, builds: type, aligned: str = "") -> None:
        """`aligned` names the fields that must have equal lengths; "*" stands for all."""
        super().__init_subclass__()
        cls.runtime_type, cls.aligned_fields = builds, aligned

    def build(self) -> Any:
        """Return the runtime object, with those of the nested records."""
        fields = type(self).model_fields
        values = {
            str(fields[name].validation_alias or name): _build_value(value) for name, value in self
        }
        names = values if self.aligned_fields == "*" else self.aligned_fields.split()
        check_equal_lengths(*(values[name] for name in names))
        return self.runtime_type(**values)


def _build_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_build_value, value))
    return value.build() if isinstance(value, DataRecord) else value


def _validate_array(dtype_kind: str, dimension_count: int, value: object) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        raise ValueError("expected an array")
    if (value.dtype.kind, value.ndim) != (dtype_kind, dimension_count):
        raise ValueError(f"unexpected array of {value.dtype} with shape {value.shape}")
    return value


def check_equal_lengths(*arrays: Sized) -> None:
    """Raise `ValueError` unless all `arrays` have the same length."""
    if len(lengths := {len(array) for array in arrays}) > 1:
        raise ValueError(f"related arrays have the lengths {sorted(lengths)}")


type FloatVector = Annotated[Any, PlainValidator(partial(_validate_array, "f", 1))]
type FloatMatrix = Annotated[Any, PlainValidator(partial(_validate_array, "f", 2))]
type FloatCube = Annotated[Any, PlainValidator(partial(_validate_array, "f", 3))]
type IntVector = Annotated[Any, PlainValidator(partial(_validate_array, "i", 1))]
type IntMatrix = Annotated[Any, PlainValidator(partial(_validate_array, "i", 2))]
type BoolVector = Annotated[Any, PlainValidator(partial(_validate_array, "b", 1))]
type HashVector = Annotated[Any, PlainValidator(partial(_validate_array, "u", 1))]
type DateVector = Annotated[Any, PlainValidator(partial(_validate_array, "M", 1))]
