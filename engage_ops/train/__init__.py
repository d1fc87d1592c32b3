"""Trains graph encoders on guided views. It needs the `train` extra: `pip install 'engage-ops[train]'`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config.settings import Settings as Settings
    from .config.tuned import tuned_settings as tuned_settings
    from .data.datasets import load_dataset as load_dataset
    from .data.embedding_files import write_embeddings as write_embeddings
    from .data.molecules import read_molecules as read_molecules
    from .data.tables import read_tables as read_tables
    from .evaluation.protocols import evaluate as evaluate
    from .objectives import Objective as Objective
    from .runs.seeds import load_run as load_run
    from .trainer import Diverged as Diverged
    from .trainer import Trainer as Trainer

# Each name is imported at its first use: PyG and scikit-learn take seconds, and not every use needs them.
_MODULES = {
    "Diverged": "trainer",
    "Objective": "objectives",
    "Settings": "config.settings",
    "Trainer": "trainer",
    "evaluate": "evaluation.protocols",
    "load_dataset": "data.datasets",
    "load_run": "runs.seeds",
    "read_molecules": "data.molecules",
    "read_tables": "data.tables",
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
