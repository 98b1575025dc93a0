"""The webhook's latency on PostgreSQL, beside that of a handler that does nothing, on the same server stack.

From the repository's root: python -m scripts.benchmarks.webhook [SECONDS]
"""

import asyncio
import json
import multiprocessing
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from ledger.journal.batches import Span
from ledger.journal.database import Database
from ledger.journal.observations import WATCHED, observe_object
from ledger.quota.shared import capsule
from ledger.recording.recorder import Recorder
from ledger.server import listening
from ledger.times import format_time, now
from tests.server.servers import Server, review
from tests.support import eventually, free_port
from tests.support.objects import global_quota, manifest, pod, within
from tests.support.postgres import fresh_database, shared_server

RATE = 50
NAMESPACES = [f"team-{number}" for number in range(10)]
PODS_AT_FIRST = 1000
CLIENTS = 5
SPAWN = multiprocessing.get_context("spawn")


def measure(seconds: int = 20) -> dict:
    """Every request is a create that fits, and so reserves. Another process records the pods as `ledger watch` does."""
    with tempfile.TemporaryDirectory() as folder, shared_server() as postgres, fresh_database(postgres) as db:
        admitted, ready = SPAWN.Queue(), SPAWN.Event()
        with _process(_watch, db, admitted, ready):
            assert ready.wait(60), "the ledger could not be filled"
            with Server(folder, db, "--webhook", "enforce") as server:
                webhook = _load(server.port, seconds, admitted.put)
        admitted.cancel_join_thread()
    with _process(_do_nothing, port := free_port()):
        eventually(lambda: _is_listening(port))
        nothing = _load(port, seconds, lambda _: None)
    figures = {"requests": len(webhook), "requests_per_second": RATE}
    for name, times in (("webhook", webhook), ("do_nothing", nothing)):
        figures |= {f"{name}_p{rank}_ms": round(times[len(times) * rank // 100] * 1000, 2) for rank in (50, 99)}
    return figures | {"p99_ratio": round(figures["webhook_p99_ms"] / figures["do_nothing_p99_ms"], 1)}


def _load(port, seconds, on_admitted):
    """Sorted latencies. Each runs from when its request was due, so a stall also counts against those behind it."""
    start = time.perf_counter() + 0.2

    def client(first):
        times = []
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for number in range(first, (seconds + 1) * RATE, CLIENTS):
                obj, due = _new_pod(number), start + number / RATE
                body = json.dumps(review(obj)).encode()
                time.sleep(max(0, due - time.perf_counter()))
                connection.request("POST", "/admit/default", body)
                response = json.load(connection.getresponse())["response"]
                if number >= RATE:  # The first second warms up.
                    times.append(time.perf_counter() - due)
                assert response["allowed"] and "warnings" not in response, response
                on_admitted(obj)
        return times

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sorted(each for times in pool.map(client, range(CLIENTS)) for each in times)


def _new_pod(number):
    uid = str(uuid.uuid4())
    obj = within(NAMESPACES[number % len(NAMESPACES)], pod(f"web-{uid}", {"cpu": "100m", "memory": "64Mi"}))
    return obj | {"metadata": obj["metadata"] | {"uid": uid}}


def _watch(db, admitted, ready):
    def seen(resource, obj):
        at = now()
        metadata = {"uid": str(uuid.uuid4()), "creationTimestamp": format_time(at), "resourceVersion": str(at)}
        obj = obj | {"metadata": metadata | obj["metadata"]}
        return observe_object(WATCHED, at, resource, obj, operation="create", outcome="admitted")

    since, tenant = now(), {"tenant": "green"}
    fresh = [seen("namespaces", manifest("Namespace", name, labels=tenant)) for name in ("kube-system", *NAMESPACES)]
    hard = {"pods": "1M", "requests.cpu": "1M", "requests.memory": "1Pi"}
    fresh.append(seen(capsule.KIND.resource, global_quota(hard, {"matchLabels": tenant})))
    fresh += [seen("pods", _new_pod(number)) for number in range(PODS_AT_FIRST)]
    with Database(db, create=True) as database, Recorder(database, "default").batch("watch", "benchmark") as batch:
        while True:
            batch.record(fresh, [Span(since, now())])
            ready.set()
            time.sleep(1)
            fresh = []
            while not admitted.empty():
                fresh.append(seen("pods", admitted.get()))


def _do_nothing(port):
    async def admit(request):
        uid = (await request.json())["request"]["uid"]
        return JSONResponse({"response": {"uid": uid, "allowed": True}})

    application = Starlette(routes=[Route("/admit/default", admit, methods=["POST"])])
    asyncio.run(listening.Server(application, None).serve([listening.Address.resolve("127.0.0.1", port).bind()]))


def _is_listening(port):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        try:
            connection.connect()
        except ConnectionRefusedError:
            return False
    return True


@contextmanager
def _process(target, *args):
    process = SPAWN.Process(target=target, args=args)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:])), indent=2))
