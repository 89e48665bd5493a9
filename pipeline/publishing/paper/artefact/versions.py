"""What computes an artefact's figures: the exact versions, and the kind of hardware."""

import platform
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pipeline.settings import bundled
from pipeline.store import keys
from pipeline.store.imports import PACKAGE
from pipeline.store.result import Result

_OURS = "seqbench"


def versions_of(libraries: Iterable[str]) -> dict[str, str]:
    """With Python's, and with a digest of seqbench, whose number does not tell clones apart."""
    files = [*sorted(PACKAGE.rglob("*.py")), *sorted(bundled("sql").glob("*.sql"))]
    code = keys.digest([keys.file_digest(one) for one in files if "_bundled/dags" not in str(one)])
    ours = {"python": platform.python_version(), _OURS: f"{version(_OURS)} (code {code[:12]})"}
    return ours | _installed(sorted(set(libraries) - ours.keys()))


def requirements(libraries: Iterable[str]) -> str:
    """Pins these, seqbench's own, and all that they need in turn.

    Not seqbench itself: pip would look it up in a public index.
    """
    found = [(canonicalize_name(name), "") for name in (_OURS, *libraries)]
    for name, extra in found:  # Which grows on the way.
        with suppress(PackageNotFoundError):
            for one in map(Requirement, requires(name) or []):
                if not one.marker or one.marker.evaluate({"extra": extra}):
                    needs = [(canonicalize_name(one.name), part) for part in ("", *one.extras)]
                    found += [need for need in needs if need not in found]
    pinned = _installed(sorted({name for name, _ in found} - {_OURS}))
    return "".join(f"{name}=={number}\n" for name, number in pinned.items())


def hardware_of(results: Sequence[Result]) -> list[str]:
    used = (result.sources["trained"].info["hardware"] for result in results)
    return sorted({"{device} ({processor}, threads: {threads})".format(**one) for one in used})


def _installed(libraries: Iterable[str]) -> dict[str, str]:
    versions: dict[str, str] = {}
    for name in libraries:
        with suppress(PackageNotFoundError):
            versions |= keys.library_versions([name])
    return versions
