"""Converting stored objects to and from documents: dicts and lists of scalars and arrays.

The annotations of the stored classes are the layout. A document never names a class, so it can
create only those that are reachable from the annotations of the requested type.
"""

from annotationlib import get_annotations
from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache, partial
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, TypeAliasType, TypeVar, Union, get_args, get_origin

import numpy as np
from pydantic import BaseModel
from pydantic_core import CoreSchema, SchemaValidator, core_schema

from ocsvm_cli.arrays import Aligned, Transient

type Document = dict[str, Any]

IMPLEMENTATIONS = {
    "Member": (
        "pipeline.tabular:TableModel",
        "pipeline.series:SeriesModel",
        "pipeline.panels:PanelModel",
    ),
    "Detector": ("model.model:FittedModel",),
    "PointDetector": ("timeseries.views.subsequences:SubsequenceSvm",),
    "Scores": ("model.scores:Scores", "timeseries.views.scores:ViewScores"),
}
"""The classes that a field may hold if it is annotated with a protocol or a base class.

Each is imported only when it is needed, so that a table's model loads no code for time series.
"""
SCALAR_SCHEMAS: dict[Any, CoreSchema] = {
    bool: core_schema.bool_schema(),
    int: core_schema.int_schema(),
    float: core_schema.float_schema(),
    str: core_schema.str_schema(),
}


def encode_document(value: Any) -> Any:
    """Return the document of `value`, which shares its arrays."""
    if value is None or isinstance(value, (np.ndarray, float, int, str)):
        return value
    if isinstance(value, (tuple, list)):
        return [encode_document(item) for item in value]
    if isinstance(value, dict):
        items = {key: encode_document(item) for key, item in value.items()}
        return list(items.items()) if None in items else items  # a JSON key cannot be null
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.model_dump()
    names = get_stored_fields(value.__class__)
    return {name: encode_document(getattr(value, name)) for name in names}


def decode_document[T](cls: type[T], document: Document) -> T:
    """Return the object of `document`, or raise `ValidationError`. Missing fields get defaults."""
    value: T = _create_validator(cls).validate_python(document)  # type: ignore[arg-type]
    return value


def rename_keys(document: Document, **new_names: str) -> Document:
    """Return a copy of `document` with the keys in `new_names` renamed."""
    return {new_names.get(key, key): value for key, value in document.items()}


def iter_implementations(base: type) -> Iterator[Any]:
    """Yield the classes that `IMPLEMENTATIONS` lists for `base`."""
    return (_import_class(name) for name in IMPLEMENTATIONS[base.__name__])


@cache
def _import_class(name: str) -> Any:
    return resolve_name(f"ocsvm_cli.{name}")


@cache
def get_stored_fields(cls: Any) -> dict[str, Any]:
    """Return the annotation of each field of the dataclass `cls` that is not `Transient`."""
    return {f.name: f.type for f in fields(cls) if get_origin(f.type) is not Transient}


@cache
def _create_validator(cls: Any) -> SchemaValidator:
    return SchemaValidator(_build_dataclass_schema(cls))


@cache
def _build_schema(annotation: Any) -> CoreSchema:
    """Return the schema that decodes a value of `annotation`.

    Pydantic's own generator takes much longer to start, and has no arrays or protocols.
    """
    origin = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if origin in SCALAR_SCHEMAS:
        return SCALAR_SCHEMAS[origin]
    if isinstance(origin, TypeAliasType):
        return _build_schema(origin.__value__[arguments] if arguments else origin.__value__)
    if isinstance(origin, TypeVar):
        return _build_schema(origin.__bound__)
    if origin is Annotated:
        return _build_schema(arguments[0])
    if origin is Literal:
        return core_schema.literal_schema(list(arguments))
    if origin is Union:
        (value_type,) = set(arguments) - {type(None)}
        return core_schema.nullable_schema(_build_schema(value_type))
    if origin.__name__ in IMPLEMENTATIONS:
        return core_schema.no_info_plain_validator_function(partial(_decode_implementation, origin))
    if origin is np.ndarray:
        dtype = np.dtype(get_args(arguments[1])[0])
        return core_schema.no_info_plain_validator_function(partial(_check_array, dtype.kind))
    if origin is dict:
        mapping = core_schema.dict_schema(*map(_build_schema, arguments))
        return core_schema.no_info_before_validator_function(dict, mapping)
    if origin is tuple:
        return core_schema.tuple_schema([_build_schema(arguments[0])], variadic_item_index=0)
    if is_dataclass(origin):
        return _build_dataclass_schema(origin)
    if issubclass(origin, tuple):
        items = core_schema.tuple_schema([*map(_build_schema, get_annotations(origin).values())])
        return core_schema.no_info_after_validator_function(origin._make, items)
    if issubclass(origin, Enum):
        return core_schema.enum_schema(origin, list(origin))
    return core_schema.no_info_plain_validator_function(origin.model_validate)


def _decode_implementation(base: type, document: Document) -> Any:
    """A document is of the first implementation that has all of its keys, or else of the last."""
    for cls in iter_implementations(base):
        if document.keys() <= get_stored_fields(cls).keys():
            break
    return decode_document(cls, document)


def _build_dataclass_schema(cls: Any) -> CoreSchema:
    stored = get_stored_fields(cls)
    aligned = [name for name, annotation in stored.items() if get_origin(annotation) is Aligned]
    required = {f.name for f in fields(cls) if f.default is MISSING is f.default_factory}

    def create_object(values: Document) -> Any:
        if len({len(values[name]) for name in aligned}) > 1:
            raise ValueError(f"{', '.join(aligned)} differ in length")
        return cls(**values)

    members = {
        name: core_schema.typed_dict_field(_build_schema(annotation), required=name in required)
        for name, annotation in stored.items()
    }
    document = core_schema.typed_dict_schema(members, extra_behavior="forbid")
    return core_schema.no_info_after_validator_function(create_object, document)


def _check_array(dtype_kind: str, value: object) -> np.ndarray:
    if not isinstance(value, np.ndarray) or value.dtype.kind != dtype_kind:
        raise ValueError(f"expected an array of dtype kind {dtype_kind!r}")
    return value
