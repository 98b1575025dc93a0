import json

import pytest

from ledger.journal.observations import read_part
from ledger.sources.live.events import observe_refusal
from ledger.times import format_time
from tests.shared.tenant import CAPSULE, refusal_of

EXCEEDED = "is forbidden: exceeded quota: compute, requested: pods=1, used: pods=1, limited: pods=1"


def event(message, **fields):
    involved = {"kind": "StatefulSet", "name": "db"}
    body = {"metadata": {"uid": "e1", "namespace": "team"}, "involvedObject": involved, "message": message}
    return json.dumps(body | {"count": 3, "lastTimestamp": "2026-01-31T03:12:00Z"} | fields).encode()


@pytest.mark.parametrize(
    ("prefix", "resource"),
    [
        ("Error creating: ", "pods"),
        ("(combined from similar events): Error creating: ", "pods"),
        ("Error creating job: ", "jobs.batch"),
        ("create Claim data-db-0 for Pod db-0 in StatefulSet db failed error: ", "persistentvolumeclaims"),
    ],
)
def test_the_controllers_own_words_are_removed(prefix, resource):
    refusal = observe_refusal(event(f'{prefix}{resource} "db-0" {EXCEEDED}'))
    assert read_part(refusal.detail) == {"message": f'{resource} "db-0" {EXCEEDED}'}
    assert (refusal.namespace, refusal.resource, refusal.source_id) == ("team", resource, "e1/3")
    assert format_time(refusal.at) == "2026-01-31T03:12:00.999999Z"


def test_capsules_refusal_names_no_request():
    message = refusal_of(CAPSULE, "green", used=4, hard=4)
    refusal = observe_refusal(event(f"Error creating: {message}"))
    assert (read_part(refusal.detail)["message"], refusal.resource, refusal.outcome) == (message, "pods", "denied")


def test_a_series_has_its_own_count_and_time():
    series = {"count": 7, "lastObservedTime": "2026-01-31T04:00:00.250000Z"}
    refusal = observe_refusal(event(f"Error creating: pods {EXCEEDED}", series=series))
    assert (refusal.source_id, format_time(refusal.at)) == ("e1/7", series["lastObservedTime"])


@pytest.mark.parametrize(
    "message",
    ['Error creating: Pod "db-0" is invalid: spec.env: secret', 'Error creating: pods "db-0" is forbidden: violates x'],
)
def test_any_other_error_is_not_kept(message):
    assert observe_refusal(event(message)) is None
