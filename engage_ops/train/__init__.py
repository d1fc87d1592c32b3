"""Trains graph encoders on guided views. It needs the `train` extra: `pip install 'engage-ops[train]'`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config.settings import Settings as Settings
    from .config.tuned import tuned_settings as tuned_settings
    from .data.datasets import load_dataset as load_dataset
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
    "tuned_settings": "config.tuned",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
