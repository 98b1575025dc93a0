"""The mistakes in a manifest that would make a count meaningless. The rest of validation is the API server's."""

import re
from collections.abc import Iterator
from typing import Any

from ledger.errors import LedgerError, excerpt
from ledger.quota.objects import CLAIMS, PODS, QUOTAS, WORKLOADS, Object, dig
from ledger.quota.quantity import parse_amounts
from ledger.quota.scopes import QUOTA_SCOPES, predicate
from ledger.quota.selectors import labels_match
from ledger.quota.shared import SHARED_KINDS

LARGEST_NUMBER = 2**31 - 1

_AMOUNTS = {"requests", "limits", "overhead", "podFixed", "hard"}
_AMOUNTS |= {"min", "max", "default", "defaultRequest", "maxLimitRequestRatio"}
_NUMBERS = {"replicas", "parallelism", "completions", "partition", "start", "count", "maxSurge", "maxUnavailable"}
_NUMBERS |= {"minReplicas", "maxReplicas", "activeDeadlineSeconds", "terminationGracePeriodSeconds"}
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_PERCENT = re.compile(r"[0-9]{1,9}%")
_RESOURCE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,319}")


def validate(resource: str, obj: Object) -> None:
    spec = obj["spec"]
    for path, key, value in _fields("spec", spec):
        if key in _AMOUNTS and isinstance(value, dict) and "podFixed" not in value:
            _check_amounts(path, value)
        elif key in _NUMBERS and not _is_number(value):
            raise LedgerError(f"{path} is {excerpt(value)}, not a whole number from 0 to {LARGEST_NUMBER}")
    if resource == PODS:
        _check_pod("spec", spec)
    elif resource in WORKLOADS.values():
        path = "spec.jobTemplate.spec.template.spec" if resource == WORKLOADS["CronJob"] else "spec.template.spec"
        _check_pod(path, dig(obj, *path.split(".")) or {})
        for index, template in enumerate(spec.get("volumeClaimTemplates") or ()):
            _check_claim(f"spec.volumeClaimTemplates[{index}].spec", template.get("spec"))
    elif resource == CLAIMS:
        _check_claim("spec", spec)
    elif resource == QUOTAS:
        _check_scopes(spec)
    elif kind := SHARED_KINDS.get(resource):
        if not kind.limits_in(spec).get("hard"):
            raise LedgerError(f"{'.'.join(['spec', *kind.limits_at])}.hard names no resource")
        _check_scopes(kind.limits_in(spec))
        for selector in kind.selectors(spec):
            for term in selector.labels.get("matchExpressions") or ():
                labels_match({"matchExpressions": [term]}, {})


def check_namespace(name: Any) -> str:
    if not isinstance(name, str) or not _NAMESPACE.fullmatch(name):
        raise LedgerError(f"{excerpt(name)} is not a namespace's name, which has lower-case letters, digits and dashes")
    return name


def _fields(path: str, value: Any) -> Iterator[tuple[str, str, Any]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _fields(f"{path}[{index}]", item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if inner is not None and key not in ("labels", "matchLabels", "annotations"):
                yield f"{path}.{key}", key, inner
                yield from _fields(f"{path}.{key}", inner)


def _is_number(value: Any) -> bool:
    return 0 <= value <= LARGEST_NUMBER if isinstance(value, int) else bool(_PERCENT.fullmatch(str(value)))


def _check_amounts(path: str, amounts: Object) -> None:
    try:
        for name, amount in parse_amounts(amounts).items():
            if not _RESOURCE_NAME.fullmatch(name):
                raise LedgerError(f"{excerpt(name)} is not a resource's name")
            if amount.nanos < 0:
                raise LedgerError(f"{name} is negative")
    except LedgerError as error:
        raise LedgerError(f"in {path}, {error}") from None


def _check_pod(path: str, spec: Object) -> None:
    if not spec.get("containers"):
        raise LedgerError(f"{path}.containers is missing or empty")
    names = [container.get("name") for container in (*spec["containers"], *(spec.get("initContainers") or ()))]
    if not all(names) or len(set(names)) < len(names):
        raise LedgerError(f"each container in {path} needs a name of its own")


def _check_claim(path: str, spec: Object | None) -> None:
    if dig(spec, "resources", "requests", "storage") is None:
        raise LedgerError(f"{path}.resources.requests.storage is missing")


def _check_scopes(spec: Object) -> None:
    for scope, operator, values in predicate(spec):
        if scope not in QUOTA_SCOPES:
            raise LedgerError(f"{excerpt(scope)} is not a scope: give {', '.join(QUOTA_SCOPES)}")
        operators = ("In", "NotIn", "Exists", "DoesNotExist") if QUOTA_SCOPES[scope].takes_values else ("Exists",)
        if operator not in operators:
            raise LedgerError(f"the scope {scope} takes the operator {' or '.join(operators)}, not {excerpt(operator)}")
        if bool(values) != (operator in ("In", "NotIn")):
            raise LedgerError(
                f"the operator {operator} of the scope {scope} {'takes no' if values else 'needs'} values"
            )
