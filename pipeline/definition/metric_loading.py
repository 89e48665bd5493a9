"""Turns a metric's name, such as `recall_at_10`, into the metric."""

import re
from pathlib import Path

from pipeline.data.candidates import marked
from pipeline.definition import plugins
from pipeline.errors import SeqbenchError
from pipeline.metrics import MAX_CUTOFF, Metric, cutoff_of

KEYED = False


def load_metric(reference: str, folder: Path = Path()) -> Metric:
    if (spelt := re.sub(r"@(?=\d+$)", "_at_", reference)) != reference:
        raise SeqbenchError(f"write the metric '{reference}' as '{spelt}'")
    name, cutoff = re.sub(r"_at_\d+$", "", marked(reference, False)), cutoff_of(reference)
    if not plugins.is_own(name):
        known = [plugin.replace("-", "_") for plugin in plugins.files("metric")]
        if name not in known:
            raise plugins.unknown("metric", name, known)
        name = name.replace("_", "-")
    kind = plugins.load("metric", name, folder)
    if not issubclass(kind, Metric) or kind.__abstractmethods__:
        raise SeqbenchError(
            f"the metric '{reference}' must subclass pipeline.metrics.Metric and define __call__"
        )
    if kind.has_cutoff and not 1 <= cutoff <= MAX_CUTOFF:
        raise SeqbenchError(
            f"the metric '{reference}' needs a cut-off from 1 to {MAX_CUTOFF}, such as _at_10"
        )
    if not kind.has_cutoff and "_at_" in reference:
        raise SeqbenchError(
            f"the metric '{reference}' is over the full ranking and takes no cut-off"
        )
    metric: Metric = kind(cutoff)
    return metric
