"""Runs each measurement in a new process, and watches its time and memory from outside."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil

ROOT = Path(__file__).parents[2]
_STEP_LINE = re.compile(r"\s*(\d+\.\d) s (.+)")
_SECONDS_BETWEEN_SAMPLES = 0.05
_SAMPLES_BETWEEN_SEARCHES = 10  # Finding a process's children reads all of /proc.
_KEPT_SETTINGS = {"SEQBENCH_RAW_DIR", "SEQBENCH_MIRROR", "SEQBENCH_DEVICE", "SEQBENCH_THREADS"}


class MeasurementError(Exception):
    pass


@dataclass(frozen=True)
class StepCost:
    seconds: float
    peak_mb: float | None
    ended: float  # Seconds since the process began.


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mb: float
    steps: dict[str, StepCost]  # By title, from seqbench's progress lines.
    output: str

    @property
    def result(self):
        return json.loads(self.output.splitlines()[-1])


def _environment(home):
    """Without the settings that would send made-up results to the user's own store or MLflow."""
    ours = ("SEQBENCH_", "AIRFLOW", "MLFLOW_")
    kept = {k: v for k, v in os.environ.items() if k in _KEPT_SETTINGS or not k.startswith(ours)}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is not compiled at each start.
    return kept | {"SEQBENCH_HOME": str(home), "PYTHONPATH": str(ROOT)}


def _sample_memory(pid, samples, done):
    while not samples or not done.wait(_SECONDS_BETWEEN_SAMPLES):
        resident = 0
        with suppress(psutil.NoSuchProcess):
            if len(samples) % _SAMPLES_BETWEEN_SEARCHES == 0:
                family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    resident += member.memory_info().rss
        samples.append(resident / 1e6)


def watch(command, home, folder=None):
    """Peak memory is the largest sampled sum of the resident sizes of the process's family."""
    command, lines, steps = list(map(str, command)), [], {}
    samples, step_began, done = [], 0, threading.Event()
    started = time.perf_counter()
    with (
        TemporaryFile("w+") as output,
        subprocess.Popen(
            command,
            env=_environment(home),
            cwd=folder,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        arguments = process.pid, samples, done
        threading.Thread(target=_sample_memory, args=arguments, daemon=True).start()
        for line in process.stderr:
            lines.append(line)
            if step := _STEP_LINE.match(line):
                peak, step_began = max(samples[step_began:], default=None), len(samples)
                steps[step[2]] = StepCost(float(step[1]), peak, time.perf_counter() - started)
        status, seconds = process.wait(), time.perf_counter() - started
        done.set()
        if status:
            raise MeasurementError(f"{' '.join(command)} gave {status}:\n{''.join(lines[-30:])}")
        output.seek(0)
        return Finished(seconds, max(samples), steps, output.read())


def seqbench(home, *arguments):
    return watch([sys.executable, "-m", "pipeline", *arguments], home)


def call(name, home, /, python=sys.executable, folder=None, **arguments):
    """Calls `module.function` of this package, perhaps in a peer's environment."""
    module, _, function = f"{__package__}.{name}".rpartition(".")
    request = json.dumps(arguments, default=str)
    return watch([python, "-m", f"{__package__}.child", module, function, request], home, folder)
