"""What the pages claim where the record is odd."""

import json

from ledger.library.browsing import Browser
from ledger.web import pages
from ledger.web.access import Visit
from ledger.web.questions import Question
from tests.reports.story import Story, at, owned_by
from tests.support.objects import manifest, pod, quota, within
from tests.support.recordings import succeed
from tests.web.sites import words_of


def page(db, show, namespace=None, **rest):
    with Browser(db) as books:
        return words_of(show(Visit(books, Question(None, namespace, rest))).body.decode())


def test_a_snapshot_s_blocked_workload_is_on_the_home_page_with_no_refusal_and_room_to_spare(tmp_path):
    big, labels = pod("web-1-a", {"cpu": "3"}), {"matchLabels": {"app": "web"}}
    spec = {"replicas": 2, "selector": labels, "template": {"spec": big["spec"]}}
    big["metadata"]["ownerReferences"] = owned_by("ReplicaSet", "web-1")
    items = [quota({"cpu": "4"}, "q"), manifest("ReplicaSet", "web-1", spec, "apps/v1"), big]
    listing = {"kind": "List", "items": [within("shop", one) for one in items]}
    succeed(db := tmp_path / "ledger.db", "import", "-", "--at", at(0), stdin=json.dumps(listing))
    assert "replicaset/web-1 in shop 1 of 2" in page(db, pages.home)


def test_while_a_quota_is_gone_its_page_says_who_would_have_held_it(tmp_path):
    story = Story(tmp_path).open().limit(1, {"cpu": "3"}).delete(20, "q", "ResourceQuota").start(30, "big", "8")
    told = page(story.limit(60, {"cpu": "3"}).record(100).db, pages.story, "shop", subject="quota/q", at=at(35))
    assert "not in force at this moment" in told
    assert "cpu 8 of 3 266% Held by cpu Last changed by pod/big 8 deployer" in told


def test_a_past_home_page_has_only_the_namespaces_of_that_time(tmp_path):
    db = Story(tmp_path).open(10, "early").limit(11, {"cpu": "0"}).start(12, "a").open(50, "late").record(100).db
    assert "1 namespace " in (then := page(db, pages.home, at=at(20)))
    assert "1 of 0 over" in then
    assert "No namespace of this cluster is on record at this moment" in page(db, pages.home, at=at(0))
