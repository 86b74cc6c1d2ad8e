"""The layout of a model file matches the snapshot of its format version.

`python tests/storage/test_layout.py` renews the snapshot of a format that is not released yet.
"""

import sys
from annotationlib import get_annotations
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal, TypeAliasType, TypeVar, Union, get_args, get_origin

import numpy as np
from pydantic import BaseModel

from ocsvm_cli.pipeline import Pipeline
from ocsvm_cli.storage.documents import IMPLEMENTATIONS, get_stored_fields, iter_implementations
from ocsvm_cli.storage.migrations import FORMAT_VERSION

FIXTURES = Path(__file__).parent.parent / "fixtures"
SNAPSHOT = FIXTURES / f"layout{FORMAT_VERSION}.txt"


def describe_type(annotation, classes):
    """Return `annotation` without aliases, and add the classes in it to `classes`."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if isinstance(origin, TypeAliasType):
        value = origin.__value__
        return describe_type(value[arguments] if arguments else value, classes)
    if isinstance(origin, TypeVar):
        return describe_type(origin.__bound__, classes)
    if origin is Annotated:
        return describe_type(arguments[0], classes)
    if origin is Literal:
        return " | ".join(map(repr, arguments))
    if origin is np.ndarray:
        return f"array[{np.dtype(get_args(arguments[1])[0]).kind}]"
    if origin in (Union, tuple, dict):
        parts = [describe_type(each, classes) for each in arguments if each is not ...]
        return " | ".join(parts) if origin is Union else f"{origin.__name__}[{', '.join(parts)}]"
    if origin.__module__ == "builtins":
        return origin.__name__.removesuffix("Type")
    implementations = [origin]
    if origin.__name__ in IMPLEMENTATIONS:
        implementations = list(iter_implementations(origin))
    classes.extend(cls for cls in implementations if cls not in classes)
    return " | ".join(cls.__name__ for cls in implementations)


def describe_fields(cls, classes):
    if issubclass(cls, Enum):
        return [f"{member.name} = {member.value}" for member in cls]
    if issubclass(cls, BaseModel):  # config keys, which are stored with their defaults
        for field in cls.model_fields.values():
            if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
                describe_type(field.annotation, classes)
        return sorted(cls.model_fields)
    if not is_dataclass(cls):  # a named tuple, which is stored as a list
        annotations = get_annotations(cls).items()
        return [f"{name}: {describe_type(each, classes)}" for name, each in annotations]
    defaults = {f.name: f" = {f.default!r}" for f in fields(cls) if f.default is not MISSING}
    return [
        f"{name}: {describe_type(annotation, classes)}{defaults.get(name, '')}"
        for name, annotation in sorted(get_stored_fields(cls).items())
    ]


def describe_layout():
    classes, blocks = [Pipeline], []
    for cls in classes:  # grows while it is read
        blocks.append("\n    ".join([cls.__name__, *describe_fields(cls, classes)]) + "\n")
    return "\n".join(sorted(blocks))


def test_layout_matches_the_snapshot_of_its_format():
    assert describe_layout() == SNAPSHOT.read_text(), (
        "A stored class has changed. See 'Changing a stored class' in CONTRIBUTING.md."
    )


if __name__ == "__main__":
    if (FIXTURES / f"format{FORMAT_VERSION}").exists():
        sys.exit(f"Format {FORMAT_VERSION} is released. Raise FORMAT_VERSION, and add a migration.")
    SNAPSHOT.write_text(describe_layout())
