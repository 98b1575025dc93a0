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

import psycopg
from kubernetes import client, config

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


def grant(url, roles):
    try:
        with psycopg.connect(url.replace("+psycopg://", "://", 1), autocommit=True) as connection:
            connection.execute(roles.read_text())
    except psycopg.Error as error:
        sys.exit(f"Error: cannot run {roles.name} as the tables' owner: {str(error).splitlines()[0]}")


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
        stop(asked.namespace, asked.deployment, asked.cron_job)
    if failure := subprocess.run([sys.executable, "-m", "ledger", "db", "upgrade"]).returncode:
        sys.exit(failure)
    if asked.roles:
        grant(url, asked.roles)


if __name__ == "__main__":
    main()
