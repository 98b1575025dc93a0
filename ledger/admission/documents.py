"""YAML and JSON documents from files, folders and standard input, within limits."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from ledger.errors import LedgerError

LARGEST_FILE = 32 * 2**20
DEEPEST = 100
MOST_ALIASED_VALUES = 1_000_000

_SUFFIXES = (".yaml", ".yml", ".json")
_SPACE = re.compile(r"\s*")
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_SafeLoader):  # type: ignore[misc]
    """YAML as kubectl reads it: keys, dates and a lone `=` are text, and `1:30` is no number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        mapping = {str(key): value for key, value in super().construct_mapping(node, deep).items()}
        if len(mapping) < len(node.value) and [key.value for key, _ in node.value].count("apiVersion") > 1:
            raise yaml.MarkedYAMLError(problem="two manifests have no --- between them", problem_mark=node.start_mark)
        return mapping

    def construct_document(self, node: yaml.Node) -> Any:
        try:
            return super().construct_document(node)
        except (ValueError, KeyError, TypeError, IndexError):
            raise yaml.MarkedYAMLError(problem="a value does not fit its type", problem_mark=node.start_mark) from None

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        if ":" in node.value:
            return node.value
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)
for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_number)


def read_documents(paths: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Each document that is not empty, after words that say where it is. `-` is standard input."""
    for origin, data in _read_files(paths):
        if len(data) > LARGEST_FILE:
            raise LedgerError(f"{origin} is larger than {LARGEST_FILE // 2**20} MiB")
        try:
            documents = _parse(data.decode(json.detect_encoding(data)))
        except UnicodeDecodeError:
            raise LedgerError(f"{origin} is not text in UTF-8 or UTF-16") from None
        except yaml.MarkedYAMLError as error:
            # The error's own text quotes the line, which may hold a secret.
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise LedgerError(f"cannot read {origin}{line}: {error.problem}") from None
        except yaml.YAMLError:
            raise LedgerError(f"{origin} holds characters that YAML does not allow") from None
        for number, document in enumerate(documents, 1):
            if document is not None:
                yield (f"{origin}, document {number}" if len(documents) > 1 else origin), document


def _read_files(paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    for name in paths:
        if name == "-":
            yield "standard input", sys.stdin.buffer.read(LARGEST_FILE + 1)
            continue
        for path in _files_in(Path(name)) if Path(name).is_dir() else [Path(name)]:
            try:
                with path.open("rb") as file:
                    data = file.read(LARGEST_FILE + 1)
            except OSError as error:
                raise LedgerError(f"cannot read {path}: {error.strerror}") from None
            yield str(path), data


def _files_in(folder: Path) -> list[Path]:
    """In the order of their paths, without hidden files and folders."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def _parse(text: str) -> list[Any]:
    try:
        return list(_json_values(text))
    except (ValueError, RecursionError):
        _check_limits(text)
        return list(yaml.load_all(text, _Loader))


def _json_values(text: str) -> Iterator[Any]:
    decoder, offset = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, offset)) and space.end() < len(text):
        value, offset = decoder.raw_decode(text, space.end())
        yield value


def _check_limits(text: str) -> None:
    """Works on the stream of events, because building a deep or much-aliased document is what does the harm."""
    values = aliased = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MOST_ALIASED_VALUES + 1  # An alias inside its own anchor never ends.
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 64
            values += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            values, aliased = values + sizes.get(event.anchor, 0), aliased + sizes.get(event.anchor, 0)
        if len(opened) > DEEPEST:
            raise yaml.MarkedYAMLError(problem=f"it nests more than {DEEPEST} deep")
        if aliased > MOST_ALIASED_VALUES:
            raise yaml.MarkedYAMLError(problem=f"its aliases expand to more than {MOST_ALIASED_VALUES:,} values")
