"""The chart's hook: bring the database in LEDGER_DB to this version, with nothing of an older one running.

An older recorder would go on writing figures by its own rules. So when there is something to migrate, this first
deletes the release's Deployments and CronJobs, and Helm makes them again. Any other upgrade leaves them running.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from kubernetes import client, config
from sqlalchemy import NullPool, create_engine, make_url
from sqlalchemy.exc import DBAPIError

from ledger.errors import LedgerError
from ledger.library import Ledger


def is_outdated(url):
    try:
        Ledger(url).close()
    except LedgerError as error:
        # `ledger db upgrade` will report any other problem, which is no reason to stop recording.
        return "run `ledger db upgrade`" in str(error)
    return False


def is_found(request, *args, **options):
    try:
        request(*args, **options)
    except client.ApiException as error:
        if error.status != 404:
            raise
        return False
    return True


def stop(namespace, deployments, cron_jobs):
    config.load_incluster_config()
    apps, batch = client.AppsV1Api(), client.BatchV1Api()
    workloads = [(name, batch.delete_namespaced_cron_job, batch.read_namespaced_cron_job) for name in cron_jobs]
    workloads += [(name, apps.delete_namespaced_deployment, apps.read_namespaced_deployment) for name in deployments]
    for name, delete, _ in workloads:
        # In the foreground, so that each is gone only when its pods are.
        if is_found(delete, name, namespace, propagation_policy="Foreground", _preload_content=False):
            print(f"Stopping {name} for the migration.", flush=True)
    while any(is_found(read, name, namespace) for name, _, read in workloads):
        time.sleep(1)


def run_sql(url, statements, purpose):
    # The URL is read as the ledger reads it. libpq reads some passwords otherwise, and then quotes them.
    engine = create_engine(make_url(url).set(drivername="postgresql+psycopg"), poolclass=NullPool)
    try:
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT", no_parameters=True) as connection:
            result = connection.exec_driver_sql(statements)
            return result.scalar() if result.returns_rows else None
    except DBAPIError as error:
        sys.exit(f"Error: cannot {purpose}: {str(error.orig).splitlines()[0]}")


def check_owner(url):
    """Before anything is stopped, for a migration that would then be refused."""
    question = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass('journal')"
    if not run_sql(url, question, "tell who owns the tables"):
        sys.exit("Error: only the tables' owner can migrate them, so nothing was stopped: set database.ownerSecret")


def grant(url, roles):
    run_sql(url, roles.read_text(), f"run {roles.name} as the tables' owner")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--namespace", required=True)
    parser.add_argument("--deployment", action="append", default=[])
    parser.add_argument("--cron-job", action="append", default=[])
    parser.add_argument("--roles", type=Path, help="roles.sql, to run afterwards")
    asked, url = parser.parse_args(), os.environ["LEDGER_DB"]
    if not url.startswith("postgres"):
        sys.exit("Error: the key `url` of the database's Secret must hold a postgresql:// URL")
    if is_outdated(url):
        check_owner(url)
        stop(asked.namespace, asked.deployment, asked.cron_job)
    if failure := subprocess.run([sys.executable, "-m", "ledger", "db", "upgrade"]).returncode:
        sys.exit(failure)
    if asked.roles:
        grant(url, asked.roles)


if __name__ == "__main__":
    main()
