"""Airflow forks for each parse and each task. These modules do once what each fork would repeat.

Nothing in them may touch a GPU or give work to a thread, which a fork would lose.
"""

import sys

FOR_PARSING, FOR_TASKS = f"{__name__}.for_parsing", f"{__name__}.for_tasks"


def airflow_with(module: str) -> list[str]:
    """The `airflow` command, in a process that has imported the module."""
    return [sys.executable, "-c", f"import {module}, airflow.__main__ as cli; cli.main()"]
