import json

import pytest
import yaml


class Sandbox:
    """The commands, on one database, with manifests on standard input."""

    def __init__(self, ledger, db):
        self.ledger, self.db = ledger, db

    def run(self, command, *manifests, at=None, flags=()):
        clock = ("--at", at) if at else ()
        stdin = yaml.safe_dump_all(json.loads(json.dumps(manifests)))
        return self.ledger(command, "-f", "-", "--db", self.db, "-o", "json", *clock, *flags, stdin=stdin)

    def apply(self, *manifests, **options):
        result = self.run("apply", *manifests, **options)
        assert result.exit_code == 0, result
        return result.json

    def verdict(self, command, *manifests, **options):
        """The last manifest's row, once the exit code is seen to agree with it."""
        result = self.run(command, *manifests, **options)
        assert result.exit_code == {True: 0, False: 1, None: 2}[result.json[-1]["allowed"]], result
        return result.json[-1]

    def read(self, command, *flags):
        return self.ledger(command, "--db", self.db, "-o", "json", *flags).json

    def used(self, *flags):
        rows = self.read("usage", *flags)
        assert all(row["complete"] for row in rows), rows
        return {(row["quota"], row["resource"]): row["used"] for row in rows}


@pytest.fixture
def sandbox(ledger, tmp_path):
    return Sandbox(ledger, tmp_path / "ledger.db")


@pytest.fixture
def sandbox_on_each_database(ledger, database_url):
    return Sandbox(ledger, database_url)


@pytest.fixture
def save(tmp_path):
    """Writes objects as kubectl lists them, and gives the file."""

    def write(*objects, name="snapshot.json"):
        stored = {"creationTimestamp": "2026-01-31T12:00:00Z", "resourceVersion": "1"}
        items = [obj | {"metadata": stored | {"uid": f"uid-{n}"} | obj["metadata"]} for n, obj in enumerate(objects)]
        (tmp_path / name).write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        return tmp_path / name

    return write
