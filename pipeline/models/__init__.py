"""Models, one a file. The names here are what users' own models build on."""

from pipeline.config import Config
from pipeline.data.split import Task
from pipeline.training.embedding import SequenceModel, WindowModel
from pipeline.training.events import Events, History, Sequences
from pipeline.training.inputs import EventInputs, EventSettings
from pipeline.training.item_vectors import ItemVectors, VectorSettings
from pipeline.training.layers import Table
from pipeline.training.model import ListModel, Model, TrainedModel
from pipeline.training.settings import Between, TrainingSettings

__all__ = [
    "Between",
    "Config",
    "EventInputs",
    "EventSettings",
    "Events",
    "History",
    "ItemVectors",
    "ListModel",
    "Model",
    "SequenceModel",
    "Sequences",
    "Table",
    "Task",
    "TrainedModel",
    "TrainingSettings",
    "VectorSettings",
    "WindowModel",
]
