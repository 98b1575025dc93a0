import copy
import random

import msgspec

from ledger.errors import LedgerError
from ledger.journal.allow_list import object_shape, trim_patch
from ledger.quota.costs import cost
from ledger.quota.objects import CLAIMS, PODS, RESOURCE_CLAIMS, SERVICES
from ledger.quota.patches import MERGE_KEYS, apply_patch
from ledger.quota.scopes import scope_set

STATUS = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}, {"type": "PodResizePending"}]}


def test_maps_merge_and_null_removes():
    patched = apply_patch({"a": {"b": 1, "c": 2}, "d": 3}, {"a": {"b": None, "e": 4}})
    assert patched == {"a": {"c": 2, "e": 4}, "d": 3}


def test_lists_merge_by_key_and_follow_their_directives():
    patch = {
        "$setElementOrder/conditions": [{"type": "Scheduled"}, {"type": "Ready"}],
        "conditions": [
            {"type": "Ready", "reason": "Up"},
            {"type": "PodResizePending", "$patch": "delete"},
            {"type": "Scheduled"},
        ],
    }
    expected = [{"type": "Scheduled"}, {"type": "Ready", "status": "True", "reason": "Up"}]
    assert apply_patch(STATUS, patch) == {"phase": "Running", "conditions": expected}
    assert apply_patch(STATUS, {"conditions": [{"$patch": "replace"}, {"type": "A"}]})["conditions"] == [{"type": "A"}]


def test_container_statuses_are_sent_whole():
    before = {"containerStatuses": [{"name": "a", "resources": {}}, {"name": "b"}]}
    assert apply_patch(before, {"containerStatuses": [{"name": "a"}]}) == {"containerStatuses": [{"name": "a"}]}


def test_finalizers_merge_as_a_set():
    patch = {"finalizers": ["c", "b"], "$deleteFromPrimitiveList/finalizers": ["a"]}
    assert apply_patch({"finalizers": ["a", "b"]}, patch) == {"finalizers": ["b", "c"]}


def test_a_map_can_be_replaced_or_cut_down():
    assert apply_patch(STATUS, {"$patch": "replace", "phase": "Failed"}) == {"phase": "Failed"}
    assert apply_patch(STATUS, {"$retainKeys": ["phase"]}) == {"phase": "Running"}


def random_patch(rng, shape):
    if rng.random() < 0.01:
        return rng.choice([None, [], {}, "x", -1, [None], [[]], {"$patch": "delete"}])
    if isinstance(shape, list):
        return [random_patch(rng, shape[0]) for _ in range(rng.randint(0, 2))]
    if shape in (str, int, bool):
        return rng.choice({str: ["a", "b", "Always", ""], int: [0, 1, -1], bool: [True, False]}[shape])
    if not isinstance(shape, dict):
        keys = rng.sample(
            ["cpu", "storage", "$patch", "$retainKeys", "$setElementOrder/ports", "$deleteFromPrimitiveList/cpu"], 1
        )
        return {key: rng.choice(["1", "2Gi", 3, None, "replace"]) for key in ["cpu", *keys][: rng.choice([1, 1, 2])]}
    patch = {key: random_patch(rng, inner) for key, inner in shape.items() if rng.random() < 0.5}
    for key in sorted(shape.keys() & MERGE_KEYS.keys()):
        if rng.random() < 0.2:
            patch[f"$setElementOrder/{key}"] = [{MERGE_KEYS[key]: rng.choice(["a", "b", 1])}]
    return patch | ({"$patch": rng.choice(["replace", "delete", "merge"])} if rng.random() < 0.05 else {})


def test_any_patch_gives_an_object_that_can_be_priced_or_a_clear_error():
    rng, applied = random.Random(5), 0
    for resource in (PODS, SERVICES, CLAIMS, RESOURCE_CLAIMS) * 100:
        obj = {}
        for _ in range(6):
            before = copy.deepcopy(obj)
            try:
                patch = trim_patch(resource, random_patch(rng, object_shape(resource)))
                patched = obj if isinstance(patch, list) else apply_patch(obj, patch)
                cost(resource, patched), scope_set(resource, patched)
            except (msgspec.ValidationError, LedgerError):
                continue
            assert obj == before
            obj, applied = patched, applied + 1
    assert applied > 1000
