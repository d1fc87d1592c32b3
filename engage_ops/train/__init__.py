"""Trains graph encoders on guided views. It needs the `train` extra: `pip install 'engage-ops[train]'`."""

from .datasets import load_dataset
from .evaluation import evaluate
from .objectives import Objective
from .runs import load_run
from .settings import Settings
from .trainer import Diverged, Trainer
from .tuned import tuned_settings

__all__ = [
    "Diverged",
    "Objective",
    "Settings",
    "Trainer",
    "evaluate",
    "load_dataset",
    "load_run",
    "tuned_settings",
]
