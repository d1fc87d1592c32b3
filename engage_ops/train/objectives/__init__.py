"""Objectives, one to a file."""

from .base import Objective
from .simclr import SimCLR
from .simsiam import SimSiam

OBJECTIVES: dict[str, type[Objective]] = {"simclr": SimCLR, "simsiam": SimSiam}

__all__ = ["OBJECTIVES", "Objective"]
