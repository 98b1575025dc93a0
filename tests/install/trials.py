"""Each way to install, as the manual gives it, and what must then be seen."""

import gzip
import json
import re
import subprocess

from tests.install.lab import NAMESPACE, PATIENCE, get, say, soon
from tests.install.node import GUEST, running
from tests.support import ROOT
from tests.support.objects import global_quota

SELDOM = "0 0 29 2 *"
RELEASED = {"image": {"tag": "released"}}
ROLES = {"secret": "recorder", "ownerSecret": "owner", "auditorSecret": "auditor"}
OPTIONAL = {
    "serve": {"enabled": True, "replicas": 1, "hosts": [GUEST], "service": {"type": "NodePort"}},
    "web": {"enabled": True},
    # The trials start each job themselves, so that the two emulated cores run one at a time.
    "import": {"urls": ["s3://books/audit"], "schedule": SELDOM},
    "checkpoints": {"enabled": True, "keySecret": "key", "destination": "s3://books/checkpoints", "schedule": SELDOM},
    "archive": {"destination": "s3://books/archive", "before": "1m", "prune": True, "schedule": SELDOM},
    "jobs": {"envSecret": "cloud"},
}


def on_sqlite(lab):
    notes = lab.helm("install")
    lab.restrict()
    ledger = f"kubectl -n {NAMESPACE} exec deploy/quota-ledger -c watch -- ledger"
    tenant = records_a_pod(lab, ledger)
    assert tenant in lab.follow(notes, "ledger usage")
    with lab.buckets() as buckets:
        make_key(lab)
        notes = lab.helm("upgrade", OPTIONAL)
        serves(lab, notes, tenant)
        runs_the_jobs(lab, ledger, buckets)
    lab.assert_healthy()
    lab.uninstall()
    lab.helm("install")
    assert "was pruned" in lab.sh(f"{ledger} usage --at 1d", may_fail=True)
    say("The books outlived the release")
    with lab.postgresql() as urls:
        make_users(lab, urls)
        lab.sh(f"OWNER_URL={urls[0]}\n{from_the_manual('chart.md', 'ledger export')}")
        lab.helm("upgrade", {"database": ROLES})
        ledger = f"LEDGER_DB={urls[2]} ledger"
        assert "was pruned" in lab.sh(f"{ledger} usage --at 1d", may_fail=True)
        old = set(lab.pods())
        lab.kubectl("rollout restart deploy")
        lab.kubectl(f"rollout status deploy --timeout={PATIENCE}s")
        assert not old & set(lab.pods())
        goes_on_recording(lab, ledger, tenant)
        say("The books moved to PostgreSQL")


def on_postgresql(lab):
    lab.restrict()
    with lab.postgresql() as urls, lab.buckets() as buckets:
        make_users(lab, urls)
        make_key(lab)
        shared = global_quota({"pods": "1"}, {"matchLabels": {"tenant": "green"}})
        values = OPTIONAL | {"database": ROLES, "webhook": {"enabled": True}}
        values["serve"] = values["serve"] | {"globalQuotas": [shared], "extraArgs": ["--delay=20s"]}
        notes = lab.helm("install", values)
        ledger = f"LEDGER_DB={urls[2]} ledger"
        tenant = records_a_pod(lab, ledger, {"tenant": "green"})
        assert tenant in lab.follow(notes, "ledger usage")
        serves(lab, notes, tenant)
        runs_the_jobs(lab, ledger, buckets)
        before = list(lab.pods())
        lab.helm("upgrade", values)
        assert list(lab.pods()) == before
        lab.assert_healthy()
        say("An upgrade with nothing to migrate restarted no pod")
        hears_the_api_server(lab, ledger, tenant)


def upgrading_the_chart(lab):
    lab.restrict()
    ledger = f"kubectl -n {NAMESPACE} exec deploy/quota-ledger -c watch -- ledger"
    lab.helm("install", RELEASED)
    tenant = records_a_pod(lab, ledger)
    lab.helm("upgrade", flags="--reset-values")
    assert "Replayed" in lab.kubectl("logs deploy/quota-ledger -c upgrade")
    goes_on_recording(lab, ledger, tenant)
    say("SQLite was migrated")
    lab.uninstall()

    with lab.postgresql() as urls:
        make_users(lab, urls)
        values = {"database": ROLES, "serve": {"enabled": True, "replicas": 1}}
        ledger = f"kubectl -n {NAMESPACE} exec deploy/quota-ledger-watch -- ledger"
        # The hook is newer than that version, whose recorders make the tables themselves.
        lab.helm("install", values | RELEASED | {"database": {"secret": "owner"}}, "--no-hooks")
        tenant, old = records_a_pod(lab, ledger), set(lab.pods())

        def refused_upgrade():
            lab.helm("upgrade", values | {"database": {"secret": "recorder"}}, may_fail=True)
            assert old == set(lab.pods())
            return lab.kubectl("logs job/quota-ledger-upgrade")

        assert "permission denied" in refused_upgrade()
        lab.sh(f"psql {urls[0]} -v ON_ERROR_STOP=1 -f {lab.released}/deploy/sql/roles.sql")
        assert "set database.ownerSecret" in refused_upgrade()
        say("An upgrade without the owner was refused, and stopped nothing")
        lab.helm("upgrade", values)
        log = lab.kubectl("logs job/quota-ledger-upgrade")
        assert re.search("Stopping quota-ledger-watch.*Stopping quota-ledger-serve.*Replayed", log, re.S), log
        assert not old & set(lab.pods())
        goes_on_recording(lab, f"LEDGER_DB={urls[2]} ledger", tenant)
        say("PostgreSQL was migrated, with the old version stopped")


def upgrading_the_base(lab):
    with lab.postgresql() as urls:
        lab.restrict()
        lab.secret("quota-ledger-database", url=urls[0])
        lab.secret("quota-ledger-tokens", tokens="default a-token")
        names = f"-subj /CN=ledger -addext subjectAltName=DNS:quota-ledger.{NAMESPACE}.svc"
        lab.sh(f"openssl req -x509 -newkey rsa:2048 -nodes {names} -out tls.crt -keyout tls.key")
        lab.kubectl("create secret tls quota-ledger-tls --cert tls.crt --key tls.key")
        lab.sh(f"kubectl kustomize {lab.released}/deploy/base | sed s/:1.0.0/:released/ | kubectl apply -f -")
        rolled_out = f"rollout status deploy --timeout={PATIENCE}s"
        lab.kubectl(rolled_out)
        tenant = records_a_pod(lab, f"kubectl -n {NAMESPACE} exec deploy/quota-ledger-watch -- ledger")
        lab.sh(f"OWNER_URL={urls[0]}\n{from_the_manual('deploy.md', 'scale')}")
        lab.kubectl(rolled_out)
        assert len(lab.pods()) == 3
        goes_on_recording(lab, f"LEDGER_DB={urls[0]} ledger", tenant)
        say("deploy/base was applied over that of version 1.0.0")


def from_the_manual(page, word):
    """The page's one block of commands that has this word."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    (block,) = [block for block in blocks if word in block]
    return block


def make_users(lab, urls):
    settings = "".join(f"{name}_URL={url}\n" for name, url in zip(("OWNER", "RECORDER", "AUDITOR"), urls, strict=True))
    # psql asks twice for each of two passwords, and with no terminal it reads them from its input.
    commands = from_the_manual("chart.md", "CREATE ROLE").replace("psql", "setsid --wait psql")
    lab.sh(settings + commands, stdin="secret\n" * 4)


def make_key(lab):
    lab.sh(from_the_manual("chart.md", "genpkey"))


def charged(lab, ledger, tenant):
    rows = json.loads(lab.sh(f"{ledger} usage -n {tenant} -o json"))
    return [(row["used"], row["complete"]) for row in rows]


def records_a_pod(lab, ledger, labels=None):
    tenant = lab.new_tenant(labels)
    lab.run_pod(tenant, "first")
    soon(lambda: charged(lab, ledger, tenant) == [("10m", True)])
    lab.assert_healthy()
    say("It recorded a pod that the kubelet runs")
    return tenant


def goes_on_recording(lab, ledger, tenant):
    lab.run_pod(tenant, "second")
    soon(lambda: charged(lab, ledger, tenant) == [("20m", True)])
    assert "is intact" in lab.sh(f"{ledger} verify")
    lab.assert_healthy()


def node_port(lab):
    return lab.read("service quota-ledger")["spec"]["ports"][0]["nodePort"]


def serves(lab, notes, tenant):
    lab.follow(notes, "> token"), lab.follow(notes, "> ca.crt")
    metrics = f"https://{GUEST}:{node_port(lab)}/metrics"
    soon(lambda: f'namespace="{tenant}"' in get(metrics, authority=lab.folder / "ca.crt")[1])
    for address in lab.addresses("quota-ledger"):
        name = f"quota-ledger.{NAMESPACE}.svc"
        soon(lambda: lab.sh(f"curl -fsS --cacert ca.crt --resolve {name}:443:{address} https://{name}/readyz"))  # noqa: B023
    for address in lab.addresses("quota-ledger-web"):
        assert get(f"http://{address}:8081/")[0] == 401
    (forward,) = re.findall(r"kubectl .* port-forward .*", notes)
    with running(*forward.split(), env=lab.environment, stdout=subprocess.DEVNULL):
        soon(lambda: tenant in get("http://localhost:8081/", token="token-admin")[1])
    say(f"The server and the pages pass their probes, and answer over IPv4{' and IPv6' * lab.has_ipv6}")


def runs_the_jobs(lab, ledger, buckets):
    log = lab.plane.audit_log.read_bytes()
    buckets.pipe_file("books/audit/audit.log.gz", gzip.compress(log[: log.rindex(b"\n") + 1]))
    assert "new entries" in lab.run_job("import")
    # A watch shows no actor.
    query = "SELECT actor FROM entries WHERE name = 'first' AND actor = 'admin'"
    assert json.loads(lab.sh(f'{ledger} sql -o json "{query}"'))

    lab.run_job("checkpoints")
    (checkpoint,) = buckets.ls("books/checkpoints")
    buckets.get_file(checkpoint, str(lab.folder / "checkpoint.json"))
    lab.sh(f"{ledger} export > export.jsonl; rm -f copy.db*; ledger import export.jsonl --db copy.db")
    assert "matches the checkpoint" in lab.sh(
        "ledger verify --checkpoint checkpoint.json --key public.pem --db copy.db"
    )

    assert "Pruned" in lab.run_job("archive")
    lab.sh(f"{ledger} export > export.jsonl; rm -f copy.db*; ledger import export.jsonl --db copy.db")
    assert "The archive is intact too" in lab.sh("ledger verify --archive s3://books/archive --db copy.db")
    say("The jobs imported a bucket, signed a checkpoint, archived and pruned")


def hears_the_api_server(lab, ledger, tenant):
    """The API server gets the shipped files, and the token and the authority that the chart made."""
    for name in ("audit-webhook.yaml", "webhook/admission-configuration.yaml", "webhook/admission-kubeconfig.yaml"):
        text = (ROOT / "deploy" / name).read_text().replace("/etc/kubernetes/quota-ledger", str(lab.folder))
        text = text.replace("quota-ledger.example.com", f"{GUEST}:{node_port(lab)}")
        (lab.folder / name.rpartition("/")[2]).write_text(text)
    flags = [f"--audit-webhook-config-file={lab.folder}/audit-webhook.yaml"]
    flags += [f"--admission-control-config-file={lab.folder}/admission-configuration.yaml"]
    with lab.plane.restarted_with(flags):

        def is_refused():
            code, answer = lab.create_pod(tenant, "too-many", "?dryRun=All")
            return code == 403 and "exceeded quota: shared" in answer["message"]

        soon(is_refused)
        assert lab.create_pod(tenant, "too-many")[0] == 403
        soon(lambda: re.search("pods/too-many +create +denied +admin", lab.sh(f"{ledger} log -n {tenant}")))
    say("The webhook refused a pod over a shared quota, and the sink recorded that")
