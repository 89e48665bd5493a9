"""Embeds text with sentence-transformers, each text once.

The store keeps the vectors in `texts/<model>/`, in batches that are written once and never
changed, so runs need no lock. Two that embed a text at the same time both keep their copy.
"""

import io
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline import progress
from pipeline.data.reading.finding import find
from pipeline.errors import SeqbenchError, UnavailableError, reason
from pipeline.settings import Settings
from pipeline.store import keys
from pipeline.store.objects import Objects

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

KEYED = False

_TEXTS_IN_A_FILE = 8192  # Also the most that a killed run loses.
_TEXTS_AT_ONCE = 128


class TextModelError(SeqbenchError):
    """The model is at fault, not the data."""


@dataclass(frozen=True)
class TextModel:
    source: str | Path  # A name on the Hugging Face hub, or a folder.
    store: Objects
    settings: Settings

    @cached_property
    def identity(self) -> str:
        if isinstance(self.source, str):
            return keys.digest(self.source)
        files = find(".", self.source)
        return keys.digest({one.below: keys.file_digest(Path(one.location)) for one in files})

    def embed(self, texts: list[str]) -> np.ndarray:
        """A row for each text."""
        digests = {keys.digest(text): text for text in texts}
        vectors = self._cached(set(digests))
        # Texts of like length waste less on padding.
        new = sorted(digests.keys() - vectors.keys(), key=lambda one: (len(digests[one]), one))
        if new:
            progress.say(f"  embedding {len(new):,} of {len(digests):,} texts with {self.source}")
            model = self._load()
        with progress.bar() as update:
            for start in range(0, len(new), _TEXTS_IN_A_FILE):
                batch = new[start : start + _TEXTS_IN_A_FILE]
                for at in range(0, len(batch), _TEXTS_AT_ONCE):
                    update(start + at, len(new), f"{start + at:,} of {len(new):,} texts")
                    some = batch[at : at + _TEXTS_AT_ONCE]
                    rows = model.encode([digests[one] for one in some], show_progress_bar=False)
                    vectors.update(zip(some, np.asarray(rows, np.float32), strict=True))
                self._keep(batch, np.stack([vectors[one] for one in batch]))
        return np.stack([vectors[keys.digest(text)] for text in texts])

    def _cached(self, wanted: set[str]) -> dict[str, np.ndarray]:
        vectors: dict[str, np.ndarray] = {}
        for name in sorted(one["path"] for one in self.store.listing(f"texts/{self.identity}")):
            if not wanted:
                break
            if (content := self.store.read_sealed(name)) is None:
                self.store.delete(name)
                continue
            batch = np.load(io.BytesIO(content))
            digests = batch["digests"].astype(str).tolist()
            found = [at for at, digest in enumerate(digests) if digest in wanted]
            vectors.update(zip((digests[at] for at in found), batch["vectors"][found], strict=True))
            wanted.difference_update(digests)
        return vectors

    def _keep(self, digests: list[str], vectors: np.ndarray) -> None:
        if not np.isfinite(vectors).all():
            raise TextModelError(f"the text model {self.source} gives numbers that are not finite")
        np.savez(content := io.BytesIO(), digests=np.array(digests, "S"), vectors=vectors)
        self.store.write_sealed(f"texts/{self.identity}/{keys.digest(digests)}", content.getvalue())

    def _load(self) -> SentenceTransformer:
        name = str(self.source)
        # The library would take a folder of this name from wherever the command was started.
        if isinstance(self.source, str) and (Path(name).exists() or name[0] in "./~"):
            raise TextModelError(f"text_model: there is no folder {name}, from the benchmark file")
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # Read when the library is imported.
        import torch
        from sentence_transformers import SentenceTransformer

        from pipeline.training.device import choose_device

        if self.settings.threads:
            torch.set_num_threads(self.settings.threads)
        device = str(choose_device(self.settings.device))
        try:
            return SentenceTransformer(name, device=device, trust_remote_code=False)
        except Exception as error:
            raise _worded(error, name) from None


def _worded(error: BaseException, name: str) -> Exception:
    """The libraries wrap the hub's answer in errors of their own, which say less."""
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    statuses = [one.response.status_code for one in causes if isinstance(one, HfHubHTTPError)]
    if refusals := {401, 403, 404}.intersection(statuses):
        return TextModelError(
            f"text_model: {name} is no folder, from the benchmark file, and the Hugging Face hub "
            f"has no such model or refuses it (HTTP {min(refusals)}); a private one needs HF_TOKEN"
        )
    silences = LocalEntryNotFoundError | ConnectionError | TimeoutError
    if statuses or any(isinstance(one, silences) for one in causes):
        return UnavailableError(
            f"cannot reach the Hugging Face hub for {name}; try again, or name a folder that holds "
            'the model with text_model = "..." in `items`'
        )
    return TextModelError(f"text_model: cannot load {name}: {reason(error).splitlines()[0]}")
