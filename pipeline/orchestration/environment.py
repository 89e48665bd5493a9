"""The environment of an Airflow that seqbench starts for itself."""

import os
import sys
from pathlib import Path

from pipeline.settings import bundled

AIRFLOW = (sys.executable, "-m", "airflow")


def private_airflow(home: Path) -> dict[str, str]:
    """Without the user's own AIRFLOW* variables, which may name a database that is not ours."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("AIRFLOW")}
    return inherited | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(bundled("dags")),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }
