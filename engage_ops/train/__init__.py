"""Trains graph encoders on guided views. It needs the `train` extra: `pip install 'engage-ops[train]'`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config.settings import Settings as Settings
    from .config.tuned import tuned_settings as tuned_settings
    from .data.batches import StepBatch as StepBatch
    from .data.datasets import load_dataset as load_dataset
    from .data.embedding_files import write_embeddings as write_embeddings
    from .data.features import Features as Features
    from .data.graph import Graph as Graph
    from .data.graph import View as View
    from .data.molecules import read_molecules as read_molecules
    from .data.tables import read_tables as read_tables
    from .distributed import BatchNorm as BatchNorm
    from .distributed import gather as gather
    from .embedder import Diverged as Diverged
    from .embedder import Embedder as Embedder
    from .embedder import load_model as load_model
    from .encoders.base import Encoder as Encoder
    from .encoders.readout import pool as pool
    from .evaluation.protocols import evaluate as evaluate
    from .guides.built_in import shuffled as shuffled
    from .objectives import Objective as Objective
    from .runs.folder import load_run as load_run
    from .runs.storage import read_settings as read_settings
    from .trainer import Trainer as Trainer

# Each name is imported at its first use: PyG and scikit-learn take seconds, and not every use needs them.
_MODULES = {
    "BatchNorm": "distributed",
    "Diverged": "embedder",
    "Embedder": "embedder",
    "Encoder": "encoders.base",
    "Features": "data.features",
    "Graph": "data.graph",
    "Objective": "objectives",
    "Settings": "config.settings",
    "StepBatch": "data.batches",
    "Trainer": "trainer",
    "View": "data.graph",
    "evaluate": "evaluation.protocols",
    "gather": "distributed",
    "load_dataset": "data.datasets",
    "load_model": "embedder",
    "load_run": "runs.folder",
    "pool": "encoders.readout",
    "read_molecules": "data.molecules",
    "read_settings": "runs.storage",
    "read_tables": "data.tables",
    "shuffled": "guides.built_in",
    "tuned_settings": "config.tuned",
    "write_embeddings": "data.embedding_files",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
