"""Strategic merge patches, for the writes that a log shows as the patch alone."""

from typing import Any

from ledger.quota.objects import Object

MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "containerStatuses": "name",
    "initContainerStatuses": "name",
    "conditions": "type",
    "ownerReferences": "uid",
    "ports": "port",
}
# Upstream gives these two no merge key: a kubelet sends them whole, and the API server ignores `$patch` in them.
# Only a `$setElementOrder`, which it would not have accepted, shows a server that merges them.
_REPLACED = frozenset({"containerStatuses", "initContainerStatuses"})


def apply_patch(target: Object, patch: Object) -> Object:
    """A new object; neither argument changes."""
    if patch.get("$patch") == "delete":
        return {}
    result = {} if patch.get("$patch") == "replace" else dict(target)
    if isinstance(retained := patch.get("$retainKeys"), list):
        result = {key: value for key, value in result.items() if key in retained}
    for key, value in patch.items():
        if key.startswith("$"):
            continue
        current = result.get(key)
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = apply_patch(current if isinstance(current, dict) else {}, value)
        elif isinstance(value, list):
            result[key] = _merge_list(key, current or [], value, f"$setElementOrder/{key}" in patch)
        else:
            result[key] = value
    for directive, value in patch.items():
        action, _, key = directive.partition("/")
        if not isinstance(value, list) or not isinstance(result.get(key), list):
            continue
        if action == "$deleteFromPrimitiveList":
            result[key] = [item for item in result[key] if item not in value]
        elif action == "$setElementOrder" and key in MERGE_KEYS:
            result[key] = _in_order(result[key], value, MERGE_KEYS[key])
    return result


def _merge_list(key: str, current: list[Any], patch: list[Any], ordered: bool) -> list[Any]:
    if key == "finalizers":
        return list(dict.fromkeys([*current, *patch]))
    if key not in MERGE_KEYS:
        return patch
    if key in _REPLACED and not ordered:
        return [{field: value for field, value in item.items() if field != "$patch"} for item in patch]
    replaced = any(item.get("$patch") == "replace" for item in patch)
    merged = {} if replaced else {item.get(MERGE_KEYS[key]): item for item in current}
    for item in patch:
        identity = item.get(MERGE_KEYS[key])
        if item.get("$patch") == "delete":
            merged.pop(identity, None)
        elif identity is not None:
            merged[identity] = apply_patch(merged.get(identity, {}), item)
    return list(merged.values())


def _in_order(items: list[Object], order: list[Object], merge_key: str) -> list[Object]:
    rank = {item.get(merge_key): index for index, item in enumerate(order)}
    return sorted(items, key=lambda item: rank.get(item.get(merge_key), len(rank)))
