"""An Airflow plug-in that puts a run's verdict in its note, above whatever a person wrote there.

A task could replace the note but cannot read it. A listener, which runs in the scheduler, can.
Every process of Airflow imports this module, so it needs nothing heavy.
"""

import sys
from typing import Any

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin
from sqlalchemy.orm import object_session

from pipeline.publishing.descriptions import rewritten

TASK, KEY = "tell_verdict", "seqbench_note"
_LONGEST_NOTE = 1000  # That Airflow accepts.


@hookimpl
def on_dag_run_success(dag_run: Any, msg: str) -> None:
    _put_note(dag_run)


@hookimpl
def on_dag_run_failed(dag_run: Any, msg: str) -> None:
    _put_note(dag_run)


def _put_note(run: Any) -> None:
    # The scheduler's own session: on SQLite, a second one would wait for it for ever.
    if (session := object_session(run)) and (task := run.get_task_instance(TASK, session=session)):
        blocks = task.xcom_pull(TASK, key=KEY, session=session)
        if blocks and (note := rewritten(run.note, blocks, _LONGEST_NOTE)):
            run.note = note


class Notes(AirflowPlugin):
    name = "seqbench"
    listeners = [sys.modules[__name__]]
