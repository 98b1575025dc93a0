"""Rule sets of a user's own, for the tests of `replay`."""

import ledger


def _without_init_containers(resource, obj):
    return ledger.DEFAULT.cost(resource, obj | {"spec": obj["spec"] | {"initContainers": []}})


forgetful = ledger.DEFAULT.derive("forgetful", cost=_without_init_containers)
broken = ledger.DEFAULT.derive("broken", cost=lambda resource, obj: obj["nothing"])
