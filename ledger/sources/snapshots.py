"""The output of `kubectl get` as a listing: its objects, its time, and what it can vouch for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from ledger.errors import LedgerError, excerpt
from ledger.journal.batches import Span
from ledger.journal.observations import (
    CLUSTER_WIDE,
    EVERY_NAMESPACE,
    LISTED,
    Observation,
    observe_object,
    parse_version,
    read_part,
)
from ledger.quota import objects
from ledger.quota.kinds import SEEN_FROM_INSIDE
from ledger.quota.objects import EVENTS, NAMESPACES, dig, qualified, resource_of
from ledger.quota.shared import SHARED_KINDS
from ledger.sources.chunks import CHUNK_SIZE, ParsedChunk, ReadSummary
from ledger.sources.dump_layouts import RUN, Place, place_by_order, place_by_path
from ledger.sources.listings import Claims, claims_of, namespaced, observe_claims
from ledger.sources.salvage import MALFORMED, describe
from ledger.times import MINUTE, format_time, now, parse_timestamp
from ledger.wording import listed

_KNOWN = {
    *(objects.PODS, objects.SERVICES, objects.CLAIMS, objects.RESOURCE_CLAIMS, objects.QUOTAS, objects.LIMIT_RANGES),
    *(objects.ENDPOINTS, objects.PRIORITY_CLASSES, objects.STORAGE_CLASSES, objects.RUNTIME_CLASSES, NAMESPACES),
    *(*objects.WORKLOADS.values(), objects.DEVICE_CLASSES, "configmaps", "secrets", "serviceaccounts", "podtemplates"),
    *SHARED_KINDS,
}
_BY_PLURAL = {resource.partition(".")[0]: resource for resource in _KNOWN}
_QUALIFIED = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+")
_CONDITION_TIMES = ("lastTransitionTime", "lastUpdateTime", "lastProbeTime", "lastHeartbeatTime")
_MOST_KINDS_NAMED = 30

Contents = dict[tuple[str, str], int]
"""For each namespace and resource that a list vouches for, a digest of its objects."""


def parse_kind(text: str) -> str:
    name = text.strip().lower()
    if name not in _BY_PLURAL and not _QUALIFIED.fullmatch(name):
        raise LedgerError(f"{excerpt(text)} is not a kind: give its plural, such as pods or widgets.example.com")
    return _BY_PLURAL.get(name, name)


class _Managed(msgspec.Struct):
    time: str | None = None


class _Metadata(msgspec.Struct, rename={"token": "continue"}):
    name: str = ""
    resourceVersion: str | None = None
    token: str | None = None
    creationTimestamp: str | None = None
    managedFields: list[_Managed] | None = None


class _Type(msgspec.Struct):
    apiVersion: str = ""
    kind: str = ""


class _Outline(_Type):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    status: object = None


_decode_type = msgspec.json.Decoder(_Type).decode
_decode_outline = msgspec.json.Decoder(_Outline).decode


@dataclass
class _List:
    listed: list[Observation] = field(default_factory=list)
    # A typed list's items have no kind, and the list's own may come after them.
    untyped: list[tuple[int, bytes]] = field(default_factory=list)
    kinds: set[str] = field(default_factory=set)
    version: int = 0
    is_whole: bool = True
    # Only a typed list has a kind. Where an empty one is, only its file or its neighbours can tell.
    kind: str = ""
    file: str = ""
    place: Place | None = None

    @property
    def namespaces(self) -> set[str]:
        return {item.namespace for item in self.listed} - {CLUSTER_WIDE, EVERY_NAMESPACE}


class SnapshotReader:
    """Each list vouches for itself alone: two commands' output in one file may be of different namespaces."""

    def __init__(self, name: str, report: ReadSummary) -> None:
        self._name, self._report = name, report
        self._listed: list[Observation] = []
        self._open: _List | None = None
        self._whole_lists: list[_List] = []
        self._damaged_kinds: set[str] = set()
        # The latest time inside it, by whether that lies in the future.
        self._latest: dict[bool, int] = {}
        self._present = now() + MINUTE

    @property
    def in_list(self) -> bool:
        return self._open is not None

    @property
    def found_anything(self) -> bool:
        """Of Kubernetes' objects or lists, whole or not."""
        return bool(self._listed or self._whole_lists or self._damaged_kinds or self._open)

    @property
    def stands_alone(self) -> bool:
        """A list of quotas and other kinds together is all of one `kubectl get`, and no part of a dump."""
        kinds = ({item.resource for item in whole.listed} for whole in self._whole_lists)
        return any(objects.QUOTAS in resources and len(resources) > 1 for resources in kinds)

    def contents(self) -> Contents:
        contents: Contents = {}
        for whole in self._whole_lists:
            guess = [whole.place.namespace] if whole.place and not whole.listed else []
            claims = claims_of(whole.listed, whole.kinds, guess)
            own = {(namespace, resource): 0 for namespace, resources in claims.items() for resource in resources}
            for item in whole.listed:
                digest = hash((item.name, item.uid, item.version, item.spec, item.status))
                own[item.namespace, item.resource] = own.get((item.namespace, item.resource), 0) + digest
            contents |= own
        return contents

    def absorb(self, other: "SnapshotReader") -> None:
        """Another file of the same dump."""
        self._listed += other._listed
        self._whole_lists += other._whole_lists
        self._damaged_kinds |= other._damaged_kinds
        for in_future, at in other._latest.items():
            self._latest[in_future] = max(at, self._latest.get(in_future, at))

    def drop_loose_copies(self) -> None:
        """A dump has some objects again in files of their own, taken at another time, and manifests that never ran."""
        in_lists = {id(item) for whole in self._whole_lists for item in whole.listed}
        claims = self._claims(())
        newest: dict[tuple[str, str, str], Observation] = {}
        for item in sorted(self._listed, key=lambda item: item.version):
            is_covered = item.resource in claims.get(item.namespace, ())
            if id(item) in in_lists or not (is_covered or (self._whole_lists and not item.uid)):
                newest[item.namespace, item.resource, item.name] = item
        self._listed = [newest[key] for key in sorted(newest)]

    def start_list(self) -> None:
        self._open = _List()

    def end_list(self, line: int, text: bytes) -> bool:
        """Returns whether this was a list of Kubernetes objects."""
        try:
            header = _decode_outline(text)
        except MALFORMED:
            header = _Outline()
        current = self._open or _List()
        is_list = header.kind.endswith("List") and not header.apiVersion.startswith("audit.")
        item_type = _Type(header.apiVersion, header.kind.removesuffix("List") if is_list else "")
        for item_line, item in current.untyped:
            self.read_object(item_line, item, item_type)
        if header.apiVersion and not header.kind and current.listed:
            # YAML has no closing bracket: only the kind, which kubectl writes last, shows that it is all there.
            self._listed.pop()
            self._report.complain(f"{self._name}:{line}: the list is cut short, so it vouches for no kind")
        if item_type.kind:
            current.kinds.add(resource_of(item_type.apiVersion, item_type.kind))
            current.kind, current.file, current.place = item_type.kind, self._name, place_by_path(self._name)
        current.version = parse_version(header.metadata.resourceVersion)
        if header.metadata.token:
            self._report.notes.append(f"The list that ends at line {line} is one page of more: it vouches for no kind.")
        elif current.is_whole and is_list:
            self._whole_lists.append(current)
            self._place_by_order()
        self._open = None
        return is_list

    def _place_by_order(self) -> None:
        last = self._whole_lists[-RUN:]
        if place := place_by_order([(whole.kind, whole.namespaces) for whole in last]):
            for whole in last:
                whole.place = place

    def read_object(self, line: int, text: bytes, item_type: _Type | None = None) -> None:
        resource = None
        try:
            own = _decode_type(text)
            if not own.kind and self._open and not item_type:
                self._open.untyped.append((line, text))
                return
            own = own if own.kind else item_type or own
            if not (own.kind.isascii() and own.kind.isalnum() and own.apiVersion):
                raise msgspec.ValidationError("it has no valid kind and apiVersion")
            resource = resource_of(own.apiVersion, own.kind)
            outline = _decode_outline(text)
            if not outline.metadata.name:
                raise msgspec.ValidationError("it has no metadata.name")
            item = None if resource in EVENTS else observe_object(LISTED, 0, resource, text)
        except MALFORMED as error:
            self.read_broken(line, describe(error), resource)
            return
        self._note_times(outline)
        if item is None:
            self._report.skip("Events, which no quota counts")
            return
        self._listed.append(item)
        # What one namespace sees of the shared quotas says nothing of the others.
        if self._open and resource not in SEEN_FROM_INSIDE:
            self._open.listed.append(item)

    def read_broken(self, line: int, reason: str, resource: str | None = None) -> None:
        cost = ""
        if resource:
            self._damaged_kinds.add(resource)
            cost = f", so the snapshot does not vouch for {resource}"
        elif self._open:
            self.spoil_list()
            cost = ", so its list vouches for no kind"
        self._report.complain(f"{self._name}:{line}: cannot read this object ({reason}){cost}")

    def spoil_list(self) -> None:
        if self._open:
            self._open.is_whole = False

    def _note_times(self, outline: _Outline) -> None:
        times = [outline.metadata.creationTimestamp, *(entry.time for entry in outline.metadata.managedFields or ())]
        if isinstance(conditions := dig(outline.status, "conditions"), list):
            times += [dig(condition, key) for condition in conditions for key in _CONDITION_TIMES]
        for text in times:
            if isinstance(text, str):
                with suppress(LedgerError):  # A custom resource may put anything in a condition.
                    at = parse_timestamp(text)
                    self._latest[at > self._present] = max(at, self._latest.get(at > self._present, at))

    def finish(self, at: int | None, kinds: tuple[str, ...], all_namespaces: bool) -> Iterator[ParsedChunk]:
        is_claimed = all_namespaces and any(kinds or whole.kinds for whole in self._whole_lists)
        if not (
            self._listed or is_claimed or any(whole.place and whole.place.is_certain for whole in self._whole_lists)
        ):
            return
        at = self._date(at)
        self._apply_definitions()
        claims, everywhere = self._claims(kinds), set[str]()
        for whole in self._whole_lists if all_namespaces else ():
            everywhere |= namespaced(whole.listed, {*kinds, *whole.kinds}) - self._damaged_kinds
        for item in self._listed:
            item.at = at
        version = self._whole_lists[0].version if len(self._whole_lists) == 1 else 0
        observations = self._listed + observe_claims(at, self._listed, claims, everywhere, version)
        self._say_what_is_vouched(claims, everywhere)
        for start in range(0, len(observations), CHUNK_SIZE):
            end = start + CHUNK_SIZE
            yield ParsedChunk("snapshot", None, observations[start:end], [Span(at, at)], more=end < len(observations))

    def _claims(self, kinds: tuple[str, ...]) -> Claims:
        # A folder's name is taken for a namespace only if all that its lists hold is in that namespace.
        in_folder: defaultdict[str, set[str]] = defaultdict(set)
        for whole in self._whole_lists:
            in_folder[posixpath.dirname(whole.file)] |= whole.namespaces
        claims: Claims = {}
        for whole in self._whole_lists:
            place, neighbours = whole.place, in_folder[posixpath.dirname(whole.file)]
            placed = []
            if place and not whole.listed and (place.is_certain or neighbours == {place.namespace}):
                placed = [place.namespace]
            for namespace, resources in claims_of(whole.listed, {*kinds, *whole.kinds}, placed).items():
                claims.setdefault(namespace, set()).update(resources - self._damaged_kinds)
        return claims

    def _date(self, at: int | None) -> int:
        notes, latest = self._report.notes, self._latest.get(False, self._latest.get(True))
        if at is None:
            if latest is None:
                raise LedgerError("it holds no time, so say with --at when it was taken")
            notes.append(f"Dated {format_time(latest)}, the latest time inside it; --at gives the true one.")
            return latest
        if latest is not None and at < latest:
            notes.append(f"--at is earlier than {format_time(latest)}, a time inside it: was it really taken then?")
        elif at > self._present:
            notes.append("--at is in the future: was it really taken then?")
        return at

    def _apply_definitions(self) -> None:
        """A custom kind's plural is a guess, unless its definition is in the snapshot too."""
        plurals = {}
        for item in self._listed:
            if item.resource == objects.DEFINITIONS:
                spec = read_part(item.spec)
                group, kind, plural = spec.get("group"), dig(spec, "names", "kind"), dig(spec, "names", "plural")
                if group and kind and plural:
                    plurals[resource_of(f"{group}/", kind)] = qualified(plural, group)
        for item in self._listed:
            item.resource = plurals.get(item.resource, item.resource)
        self._damaged_kinds |= {plurals[guess] for guess in self._damaged_kinds & plurals.keys()}

    def _say_what_is_vouched(self, claims: Claims, everywhere: set[str]) -> None:
        if resources := everywhere.union(*claims.values()):
            count = sum(1 for namespace, kinds in claims.items() if namespace not in ("", EVERY_NAMESPACE) and kinds)
            where = "all namespaces" if everywhere else f"{count:,} namespace{'s' * (count != 1)}"
            names = sorted(resources)
            what = ", ".join(names) if len(names) <= _MOST_KINDS_NAMED else listed(names, _MOST_KINDS_NAMED)
            self._report.notes.append(f"Vouches for {what} in {where}.")
        else:
            self._report.notes.append("Vouches for its own objects only: a figure is completed by a whole List.")
