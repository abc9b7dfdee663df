"""Wall time and peak memory of whole processes."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

WSI = Path(sys.executable).with_name("wsi")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """Resident, of the largest single process."""

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def run(command, log):
    start = time.perf_counter()
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed:\n{log.read_text()[-3000:]}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def median(costs):
    return Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs))
