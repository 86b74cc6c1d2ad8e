"""Names for input files that are the same from any working directory."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path


def shorten_paths(paths: Iterable[str]) -> dict[str, str]:
    """Map each path to its file's name, with as many parent directories as make it unique."""
    parts = {path: Path(os.path.abspath(path)).parts for path in paths}  # noqa: PTH100
    unique_parts = set(parts.values())
    names: dict[tuple[str, ...], str] = {}
    for depth in range(1, max(map(len, unique_parts), default=0) + 1):
        suffix_counts = Counter(each[-depth:] for each in unique_parts)
        for each in unique_parts - names.keys():
            if suffix_counts[each[-depth:]] == 1:
                names[each] = "/".join(each[-depth:])
    return {path: names[each] for path, each in parts.items()}


def is_path_key(name: str) -> bool:
    """Whether `name` is `data.path` or `data.test_path`, in full or in short."""
    return name.removeprefix("data.") in ("path", "test_path")


def format_path_values(values: Iterable[object]) -> list[str]:
    """Return the short names of each of `values`, which is a path or a list of paths."""
    groups = [[*map(str, value)] if isinstance(value, list) else [str(value)] for value in values]
    names = shorten_paths(path for group in groups for path in group)
    return [", ".join(names[path] for path in group) for group in groups]
