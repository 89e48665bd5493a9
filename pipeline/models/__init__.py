"""Models, one a file. The names here are what users' own models build on."""

from pipeline.config import Config, Rate, Share, Weight
from pipeline.data.ranking import NO_ITEM
from pipeline.data.split import Task
from pipeline.models._baselines import (
    BaselineSettings,
    ContrastiveSettings,
    SessionModel,
    SessionSettings,
)
from pipeline.models._post_norm import AddNorm, FeedForward
from pipeline.models._transformer import Attention, Block, Stack, Transformer, TransformerSettings
from pipeline.store.data_files import DataFile
from pipeline.training.batches import Epoch, pieces, shuffled, windows
from pipeline.training.contrast import contrastive_loss
from pipeline.training.embedding import LongHistoryModel, SequenceModel, WindowModel
from pipeline.training.events import Events, History, steps
from pipeline.training.filters import causal_filter
from pipeline.training.inputs import EventInputs, EventSettings
from pipeline.training.item_vectors import ItemVectors, VectorSettings
from pipeline.training.joining import vectors_by_item
from pipeline.training.kernels.gru import Gru
from pipeline.training.layers import Dropout, GapTable, Norm, Table, rows
from pipeline.training.model import FittedLayer, ListModel, Model, TrainedModel
from pipeline.training.precision import as_given, product_dtype
from pipeline.training.prefixes import PrefixModel
from pipeline.training.scoring import refuse_nan
from pipeline.training.sequences import Sequences
from pipeline.training.settings import Between, LossName, SearchSpace, TrainingSettings
from pipeline.training.stages import Stage
from pipeline.training.terms import Loss
from pipeline.training.views import augmented, cropped, masked, one_of, reordered

__all__ = [
    "NO_ITEM",
    "AddNorm",
    "Attention",
    "BaselineSettings",
    "Between",
    "Block",
    "Config",
    "ContrastiveSettings",
    "DataFile",
    "Dropout",
    "Epoch",
    "EventInputs",
    "EventSettings",
    "Events",
    "FeedForward",
    "FittedLayer",
    "GapTable",
    "Gru",
    "History",
    "ItemVectors",
    "ListModel",
    "LongHistoryModel",
    "Loss",
    "LossName",
    "Model",
    "Norm",
    "PrefixModel",
    "Rate",
    "SearchSpace",
    "SequenceModel",
    "Sequences",
    "SessionModel",
    "SessionSettings",
    "Share",
    "Stack",
    "Stage",
    "Table",
    "Task",
    "TrainedModel",
    "TrainingSettings",
    "Transformer",
    "TransformerSettings",
    "VectorSettings",
    "Weight",
    "WindowModel",
    "as_given",
    "augmented",
    "causal_filter",
    "contrastive_loss",
    "cropped",
    "masked",
    "one_of",
    "pieces",
    "product_dtype",
    "refuse_nan",
    "reordered",
    "rows",
    "shuffled",
    "steps",
    "vectors_by_item",
    "windows",
]
