"""Runs a command to its end, and measures it. Memory counts shared pages once (Linux)."""

import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Measured(NamedTuple):
    seconds: float
    memory: float  # the peak of all its processes together, in bytes
    output: str

    @property
    def forecast(self):
        """What the run said that it would take."""
        return "".join(re.findall(r"expect about (.*) of disk", self.output)[:1])

    def stage_seconds(self, title):
        return sum(map(float, re.findall(rf"{title}: done in ([\d.]+) s", self.output)))


def measure(command, **options):
    started = time.perf_counter()
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, stdout=log, stderr=log, **options)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(one.memory_full_info().pss for one in family))
            time.sleep(0.25)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if process.returncode:
        sys.exit(output)
    return Measured(seconds, peak, output)


def kedro_run(params, pipeline="__default__", checkout=None):
    """With a ``checkout``, its code runs in place of the installed package."""
    command = [
        Path(sys.executable).with_name("kedro"),
        "run",
        "--pipeline",
        pipeline,
        "--params",
        params,
    ]
    environment = os.environ | ({"PYTHONPATH": f"{checkout}/src"} if checkout else {})
    return measure(command, cwd=checkout, env=environment)
