"""What tasks need: the libraries, our steps, and the syntax trees that keys are made of."""

from importlib import import_module
from pkgutil import iter_modules

from pipeline import steps
from pipeline.orchestration.preloaded import FOR_PARSING
from pipeline.steps import garbage
from pipeline.store.definitions import read_our_code

_MODULES = (
    "pipeline.publishing.tracking",  # First, as it turns MLflow's telemetry off.
    *("mlflow.pyfunc", "mlflow.store.tracking.sqlalchemy_store", FOR_PARSING),
    *(one.name for one in iter_modules(steps.__path__, "pipeline.steps.")),
)

with garbage.as_whole_process():
    for module in _MODULES:
        import_module(module)
    read_our_code()
