"""Wall time and peak memory of whole processes."""

import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

WSI = Path(sys.executable).with_name("wsi")
_SECONDS_BETWEEN_LOOKS = 0.2


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """Of the process and its children together, with shared pages counted once."""

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def family_megabytes(pid):
    with suppress(psutil.Error):
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        return sum(member.memory_full_info().pss for member in family) / 2**20
    return 0


def run(command, log, fresh=None):
    """`fresh` is a folder to delete first."""
    if fresh:
        shutil.rmtree(fresh, ignore_errors=True)
    os.sync()  # or this command would wait for the last one's writes
    ended, sizes = threading.Event(), []

    def watch():
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            sizes.append(family_megabytes(process.pid))

    start = time.perf_counter()
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=subprocess.STDOUT)
        threading.Thread(target=watch).start()
        try:
            status = process.wait()
        finally:
            ended.set()
    if status:
        raise SystemExit(f"{command} failed:\n{log.read_text()[-3000:]}")
    return Cost(time.perf_counter() - start, max(sizes, default=0))


def median(costs):
    return Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs))
