"""Running a command, and what it cost."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

LEDGER = (sys.executable, "-m", "ledger")
JQ = (
    "jq",
    "-c",
    "select(.responseStatus.code < 300) | [.stageTimestamp, .verb, .objectRef.namespace, .objectRef.name]",
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def run(*command: object, memory: bool = False) -> Cost:
    """`memory` adds up the peaks of the process and its children, which needs Linux."""
    peaks: dict[str, int] = {}
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL if command[0] == "jq" else subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        while True:
            try:
                output, errors = process.communicate(timeout=0.1 if memory else None)
                break
            except subprocess.TimeoutExpired:
                _note_peaks(str(process.pid), peaks)
    if process.returncode:
        raise SystemExit(f"{command} failed: {errors.decode()}")
    return Cost(time.perf_counter() - started, sum(peaks.values()) / 1024, output)


def _note_peaks(pid: str, peaks: dict[str, int]) -> None:
    with suppress(OSError):
        if peak := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            peaks[pid] = int(peak[1])
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            _note_peaks(child, peaks)


def median(measure: Callable[[], float], times: int) -> float:
    return statistics.median(measure() for _ in range(times))


def ask(db: object, *arguments: object) -> Any:
    command = [*LEDGER, *map(str, arguments), "--db", str(db), "-o", "json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def seconds(db: object, *arguments: object) -> float:
    return run(*LEDGER, *arguments, "--db", db).seconds


def report(measure: str, value: str, detail: str) -> None:
    print(f"| {measure} | {value} | {detail} |", flush=True)
