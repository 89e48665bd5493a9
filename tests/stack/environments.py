"""A new environment with only some requirements, lent from this one: torch alone unpacks 5 GB."""

import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement


def needed(requirements):
    """The installed distributions that pip would choose for these."""
    found, waiting = {}, [Requirement(line) for line in requirements]
    while waiting:
        wanted = waiting.pop()
        one = distribution(wanted.name)
        assert wanted.specifier.contains(one.version, prereleases=True), wanted
        for extra in {"", *wanted.extras}:
            if (one.name, extra) not in found:
                found[one.name, extra] = one
                others = map(Requirement, one.requires or [])
                waiting += [
                    r for r in others if not r.marker or r.marker.evaluate({"extra": extra})
                ]
    return found.values()


def environment_with(requirements, folder):
    """Returns its `bin`."""
    venv.create(folder, symlinks=True)
    here = Path(sysconfig.get_path("purelib"))
    programs, there = folder / "bin", folder / here.relative_to(sys.prefix)
    files = {file for one in needed(requirements) for file in one.files}
    for name in {file.parts[0] for file in files} - {"..", "__pycache__"}:
        (there / name).symlink_to(here / name)
    for script in (file for file in files if file.parts[0] == ".." and file.parent.name == "bin"):
        text = (here / script).read_bytes().replace(sys.prefix.encode(), bytes(folder), 1)
        (programs / script.name).write_bytes(text)
        (programs / script.name).chmod(0o755)
    return programs
