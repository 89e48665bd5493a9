"""An environment for each peer, as their requirements clash with ours and with each other's."""

import subprocess
import sys
from importlib.metadata import version

from tests.speed.processes import MeasurementError

# WarpRec 2.2 is left out: like RecBole's, its SASRec encodes a whole sequence for each target.
PEERS = {
    # It uses names that numpy 2 removed, and assigns through views, which pandas 3 ignores.
    "recbole": ["recbole==1.2.1", "numpy<2", "pandas<3"],
    "rectools": ["rectools[torch]==0.19.0"],
    "replay": ["replay-rec[torch]==0.22.0"],
}


def peer_python(options, peer):
    """Installs the peer on our version of torch, unless that is done, and returns its Python."""
    folder, torch = options.cache / peer, f"torch=={version('torch').partition('+')[0]}"
    python, receipt = folder / "bin" / "python", folder / "installed.txt"
    wanted = [torch, *PEERS[peer]]
    if not receipt.exists() or receipt.read_text().split() != wanted:
        print(f"Installing {' '.join(wanted)} in {folder}", file=sys.stderr)
        install = [python, "-m", "pip", "install", "--quiet"]
        for command in (
            [options.peer_python, "-m", "venv", folder],
            [*install, torch],
            install + wanted,
        ):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise MeasurementError(f"{peer} could not be installed in {folder}")
        receipt.write_text("\n".join(wanted))
    return python
