import io
import subprocess
import tarfile
from pathlib import Path

import pytest

FORMAT_1 = "5f65f2d"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The source that wrote format 1, from git's history."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", FORMAT_1], cwd=Path(__file__).parents[2])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder
