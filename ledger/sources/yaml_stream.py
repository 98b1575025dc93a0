"""YAML rewritten as JSON while it streams, line for line, so that one reader serves both."""

import re
from collections.abc import Iterator

import msgspec
import yaml

from ledger.sources.blocks import CutShort
from ledger.sources.framing import LARGEST_RECORD

DEEPEST = 500
_LITERAL = re.compile(r"true|false|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_NULLS = frozenset({"", "~", "null"})
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Stream:
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self.unparsed = 0

    def read(self, _size: int = -1) -> bytes:
        block = next(self._blocks, b"")
        self.unparsed += len(block)
        if self.unparsed > LARGEST_RECORD:
            raise CutShort(f"a YAML value is larger than the limit of {LARGEST_RECORD >> 20} MiB")
        return block


def as_json(blocks: Iterator[bytes]) -> Iterator[bytes]:
    parts: list[bytes] = []
    problem = None
    try:
        for part in _tokens(_Stream(blocks)):
            parts.append(part)
            if len(parts) > 10_000 or len(part) > 10_000:
                yield b"".join(parts)
                parts.clear()
    except CutShort as error:
        problem = error
    except (yaml.YAMLError, UnicodeError) as error:
        # The parser's own message quotes the input.
        mark = getattr(error, "problem_mark", None)
        problem = CutShort(f"it is not valid YAML at line {mark.line + 1}" if mark else "it is not valid YAML")
    yield b"".join(parts)
    if problem:
        raise problem


def _tokens(stream: _Stream) -> Iterator[bytes]:
    line = 0
    counts: list[int] = []
    mappings: list[bool] = []
    for event in yaml.parse(stream, _Loader):
        stream.unparsed = 0
        if isinstance(event, yaml.CollectionEndEvent):
            counts.pop()
            yield b"}" if mappings.pop() else b"]"
        if not isinstance(event, yaml.NodeEvent):
            continue
        is_key = bool(counts) and mappings[-1] and counts[-1] % 2 == 0
        if counts:
            if counts[-1]:
                yield b":" if mappings[-1] and not is_key else b","
            counts[-1] += 1
        if event.start_mark and event.start_mark.line > line:
            yield b"\n" * (event.start_mark.line - line) + b" " * len(counts)
            line = event.start_mark.line
        if isinstance(event, yaml.ScalarEvent):
            if counts or event.value:
                yield _scalar(event.value, plain=not event.style and not is_key)
        elif isinstance(event, yaml.AliasEvent):
            raise CutShort("it uses a YAML alias, which kubectl never writes and which is not read")
        elif len(counts) == DEEPEST:
            raise CutShort(f"it is nested more than {DEEPEST} levels deep")
        else:
            counts.append(0)
            mappings.append(isinstance(event, yaml.MappingStartEvent))
            yield b"{" if mappings[-1] else b"["


def _scalar(value: str, plain: bool) -> bytes:
    """Times, and words such as `on`, stay text: no field that is stored wants them as anything else."""
    if plain and value in _NULLS:
        return b"null"
    return value.encode() if plain and _LITERAL.fullmatch(value) else msgspec.json.encode(value)
