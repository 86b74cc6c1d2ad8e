"""YAML as plain mappings, lists and the text that was typed, with the location of every key.

Scalars stay text so that the schema alone decides what they mean: `1e-3` becomes a number where
one is expected, and `no` or `007` stays a column's name.
"""

from itertools import count
from typing import Any, NoReturn

import yaml

from ocsvm_cli.config.section import MAX_DEPTH, NULLS, Key, Locations
from ocsvm_cli.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000


class _TextLoader(yaml.BaseLoader):
    def __init__(self, text: str | bytes, source_name: str) -> None:
        super().__init__(text)
        self.source_name = source_name
        self.value_numbers = count(1)
        self.locations: Locations = {}

    def format_location(self, mark: Any) -> str:
        return f"{self.source_name}, line {mark.line + 1}"

    def raise_error(self, mark: Any, cause: str) -> NoReturn:
        raise InputError(f"{self.format_location(mark)}: {cause}.")

    def fetch_more_tokens(self) -> None:
        """Refuse deep nesting early: the parser's time grows with the square of the depth."""
        if self.flow_level + len(self.indents) > MAX_DEPTH:
            cause = f"it is nested more than {MAX_DEPTH} levels deep, which is the limit"
            self.raise_error(self.get_mark(), cause)
        super().fetch_more_tokens()

    def convert_node(self, node: yaml.Node, key: Key) -> Any:
        if next(self.value_numbers) > MAX_VALUES or len(key) > MAX_DEPTH:
            self.raise_error(
                node.start_mark,
                f"with its aliases written out, the config has more than {MAX_VALUES:,} values or "
                f"{MAX_DEPTH} levels. Look for an alias that repeats",
            )
        if isinstance(node, yaml.MappingNode):
            return self.convert_mapping(node, key)
        if isinstance(node, yaml.ScalarNode):
            return node.value
        items = {(*key, str(index)): item for index, item in enumerate(node.value)}
        self.locations |= {k: self.format_location(item.start_mark) for k, item in items.items()}
        return [self.convert_node(item, item_key) for item_key, item in items.items()]

    def convert_mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if not isinstance(name := name_node.value, str):
                self.raise_error(name_node.start_mark, "a key must be a plain name")
            entry_key = (*key, name)
            if name in entries:
                self.raise_error(
                    name_node.start_mark,
                    f"{'.'.join(entry_key)} is given twice; it is also at "
                    f"{self.locations[entry_key]}. Keep one of them",
                )
            self.locations[entry_key] = self.format_location(name_node.start_mark)
            is_null = value_node.value in NULLS and not value_node.style  # quoted, it is text
            entries[name] = None if is_null else self.convert_node(value_node, entry_key)
        inherited = entries.pop("<<") if isinstance(entries.get("<<"), dict) else {}
        return {**inherited, **entries}


def parse_yaml(text: str | bytes, name: str) -> tuple[Any, Locations]:
    """Return the value of some YAML text, and the location of each key in it."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{name} is over {MAX_BYTES:,} bytes, too large for a config.")
    try:
        loader = _TextLoader(text, name)
        root = loader.get_single_node()
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        loader.raise_error(error.problem_mark, f"this is not valid YAML: {error.problem}")
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name} is not YAML text ({cause}). Save it as UTF-8.") from None
    return root and loader.convert_node(root, ()), loader.locations
