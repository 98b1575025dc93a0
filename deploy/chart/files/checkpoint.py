"""The chart's job: print a checkpoint, and keep it as a new file. Other flags go to `ledger checkpoint`."""

import argparse
import subprocess
import sys
from datetime import UTC, datetime

import fsspec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--destination", help="a folder, or a bucket's URL")
asked, flags = parser.parse_known_args()

made = subprocess.run([sys.executable, "-m", "ledger", "checkpoint", *flags], stdout=subprocess.PIPE)
print(made.stdout.decode(), end="", flush=True)
if made.returncode:
    sys.exit(made.returncode)
if asked.destination:
    name = f"{asked.destination.rstrip('/')}/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.json"
    try:
        files, path = fsspec.url_to_fs(name)
        if "://" not in name:
            files.makedirs(asked.destination, exist_ok=True)
        files.pipe_file(path, made.stdout)
    except Exception as error:  # Each cloud's library has errors of its own.
        sys.exit(f"Error: cannot write {name}: {error}")
    print(f"Kept as {name}.", file=sys.stderr)
