"""Label, field and namespace selectors."""

import re
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from ledger.errors import LedgerError, excerpt
from ledger.quota.objects import Object, dig

_KEY = r"[\w./-]++"
_NUMBER = re.compile(r"-?[0-9]{1,19}")
# Possessive throughout, so that no text can make the match backtrack for long.
_TERM = re.compile(
    rf"\s*+(?:!\s*+(?P<absent>{_KEY})|(?P<key>{_KEY})(?:\s*+(?P<sign>==|=|!=)\s*+(?P<value>[\w.-]*+)"
    rf"|\s*+(?P<order>[<>])\s*+(?P<bound>{_NUMBER.pattern})"
    r"|\s++(?P<word>in|notin)\s*+\((?P<values>[^()]*+)\))?)\s*+(?:,|$)"
)
_STORED_FIELDS = frozenset({"metadata.name", "metadata.namespace", "spec.nodeName", "status.phase"})

# Where a namespace's stored metadata has its annotations, with a digest in place of each key and each value.
ANNOTATION_DIGESTS = "annotationDigests"


class Traits(NamedTuple):
    """All that decides a namespace's part in a shared quota. `annotations` are digests, or None if not kept."""

    labels: Mapping[str, str]
    annotations: Mapping[str, str] | None = None
    terminating: bool = False

    @staticmethod
    def of(metadata: Object) -> "Traits":
        is_going = bool(metadata.get("deletionTimestamp"))
        return Traits(metadata.get("labels") or {}, metadata.get(ANNOTATION_DIGESTS), is_going)


class NamespaceSelector(NamedTuple):
    """A LabelSelector, and annotations that must have just these values."""

    labels: Object
    annotations: Mapping[str, str | None] = {}

    def selects(self, traits: Traits | None) -> bool:
        """A namespace of which nothing is known is selected only if every one is."""
        if traits is None:
            return not any(self.labels.values()) and not self.annotations
        if self.annotations and not digests_of(self.annotations).items() <= (traits.annotations or {}).items():
            return False
        return labels_match(self.labels, traits.labels)


def digests_of(annotations: Mapping[str, str | None]) -> dict[str, str]:
    return {_digest(key): _digest(f"{key}={value or ''}") for key, value in annotations.items()}


@lru_cache(maxsize=256)
def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:20]


def labels_match(selector: Object, labels: Mapping[str, str]) -> bool:
    """Whether a LabelSelector matches. An empty one matches everything."""
    if any(labels.get(key) != (value or "") for key, value in (selector.get("matchLabels") or {}).items()):
        return False
    return all(_meets(term, labels) for term in selector.get("matchExpressions") or ())


def _meets(term: Object, labels: Mapping[str, str]) -> bool:
    value = labels.get(term.get("key") or "")
    match term.get("operator"):
        case "In":
            return value in (term.get("values") or ())
        case "NotIn":
            return value not in (term.get("values") or ())
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "<" | ">" as order if len(bounds := term.get("values") or []) == 1 and _NUMBER.fullmatch(bounds[0]):
            if value is None or not _NUMBER.fullmatch(value):
                return False
            return int(value) < int(bounds[0]) if order == "<" else int(value) > int(bounds[0])
    raise LedgerError(f"{excerpt(term.get('operator'))} is not a label selector operator")


def parse_selector(text: str) -> Object:
    """A selector as it stands in a URL, such as `app=web,tier notin (a,b)`, as a LabelSelector."""
    terms, offset, text = [], 0, text.strip()
    while offset < len(text):
        if not (term := _TERM.match(text, offset)):
            raise LedgerError(f"cannot read the selector {excerpt(text)}")
        offset = term.end()
        if term["sign"] or term["word"]:
            operator = "NotIn" if term["sign"] == "!=" or term["word"] == "notin" else "In"
            values = [term["value"]] if term["sign"] else [value.strip() for value in term["values"].split(",")]
        elif term["order"]:
            operator, values = term["order"], [term["bound"]]
        else:
            operator, values = "DoesNotExist" if term["absent"] else "Exists", []
        terms.append({"key": term["absent"] or term["key"], "operator": operator, "values": values})
    return {"matchExpressions": terms}


def fields_match(selector: Object, obj: Object) -> bool:
    keys = {term["key"] for term in selector["matchExpressions"]}
    if unknown := keys - _STORED_FIELDS:
        raise LedgerError(f"the field {excerpt(min(unknown))} is not stored")
    return labels_match(selector, {key: dig(obj, *key.split(".")) or "" for key in keys})
