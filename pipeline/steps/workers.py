"""Processes that run heavy steps for a walk. Each ends with its parent, however that ends.

Python's process pools would import the user's script again, and lose every running step when one
worker is killed.
"""

import os
import queue
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe

from pipeline import progress
from pipeline.definition.plan import Plan
from pipeline.errors import DamagedError
from pipeline.settings import read_settings
from pipeline.steps import garbage
from pipeline.steps.endings import Ending, Walk
from pipeline.steps.job import Job
from pipeline.steps.runner import execute, needs_whole_device
from pipeline.steps.slots import own_slot

_SECONDS_TO_STOP = 5
_SHARING = {"gpus", "jobs", "slots", "threads", "device"}


class Worker:
    def __init__(self, number: int, environment: dict[str, str]) -> None:
        self.number = number
        self.connection, theirs = Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
            env=os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            process_group=0,  # Ctrl-C is for the parent, which then stops it.
        )
        theirs.close()

    def start(self, job: Job, steps: Plan, step_id: str, done: Walk) -> None:
        with suppress(ConnectionError):  # `ending` then finds it dead.
            self.connection.send((replace(job), steps, step_id, done))

    def ending(self) -> Ending | DamagedError | None:
        """None if it was killed."""
        try:
            return self.connection.recv()
        except EOFError, ConnectionError:
            return None

    def release(self) -> None:
        self.connection.close()

    def wait(self) -> int:
        """For a worker that is released or dead. Whatever its steps have started ends too."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_STOP)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait()


def _listen(connection: Connection, orders: queue.Queue[tuple[Job, Plan, str, Walk]]) -> None:
    try:
        while True:
            orders.put(connection.recv())
    except EOFError, ConnectionError:
        pass
    except Exception:
        traceback.print_exc()
        os._exit(1)
    if orders.unfinished_tasks:  # An interrupted step marks its MLflow run, and clears its scratch.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        threading.Event().wait(_SECONDS_TO_STOP - 1)
    os._exit(0)


@garbage.rare_full_collections()
def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # It writes to a terminal from the background.
    progress.write_lines_only()
    orders: queue.Queue[tuple[Job, Plan, str, Walk]] = queue.Queue()
    threading.Thread(target=_listen, args=(connection, orders), daemon=True).start()
    sharing = read_settings().model_dump(include=_SHARING)
    while True:
        job, steps, step_id, done = orders.get()
        job = replace(job, settings=job.settings.model_copy(update=sharing))
        fault = None
        try:
            with own_slot(job.settings, needs_whole_device(job, steps[step_id], done)):
                execute(job, steps, step_id, done)
        except DamagedError as error:
            fault = error
        except Exception:
            if step_id not in done.endings:
                raise
        orders.task_done()
        connection.send(fault or done.endings[step_id])


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
    os._exit(0)
