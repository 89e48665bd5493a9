"""Runs several servers as one: all stop when one ends, or on Ctrl-C."""

import os
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import psutil

from pipeline.errors import SeqbenchError, UnavailableError

_SECONDS_TO_STOP = 10
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Processes:
    def __init__(self, logs: Path | None) -> None:
        self._logs = logs
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        with (self._logs / f"{name}.log").open("ab") if self._logs else nullcontext() as log:
            # In a session of its own, so that Ctrl-C reaches only us and the order is ours.
            self._running[name] = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def run(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.start(name, command, environment)
        if self._running[name].wait():
            raise self._stopped(name)
        del self._running[name]

    def watch(self, until: Callable[[], bool] = lambda: False) -> None:
        while not until():
            for name, process in self._running.items():
                if process.poll() is not None:
                    raise self._stopped(name)
            time.sleep(0.5)

    def stop(self) -> None:
        """The last started goes first, so tasks can still tell the API server that they ended."""
        for process in reversed(self._running.values()):
            family = []
            with suppress(psutil.NoSuchProcess):
                if process.poll() is None:
                    family = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _stopped(self, name: str) -> UnavailableError:
        where = f"; see {self._logs / name}.log" if self._logs else ""
        return UnavailableError(f"{name} ended with status {self._running[name].returncode}{where}")


@contextmanager
def processes(logs: Path | None = None) -> Iterator[Processes]:
    """Without `logs`, the servers write to our own output. A signal to stop is no error."""
    group = Processes(logs)
    handlers = {one: signal.signal(one, signal.default_int_handler) for one in _STOP_SIGNALS}
    try:
        with suppress(KeyboardInterrupt):
            yield group
    finally:
        for one in _STOP_SIGNALS:
            signal.signal(one, signal.SIG_IGN)
        group.stop()
        for one, handler in handlers.items():
            signal.signal(one, handler)


def require_free(host: str, port: int, remedy: str) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise SeqbenchError(f"cannot listen on {host}:{port}: {error.strerror}; {remedy}") from None


def fetched(url: str) -> bytes | None:
    """From a server of ours, so through no proxy. None until it answers."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=10) as response:
            return response.read()
    except OSError:
        return None
