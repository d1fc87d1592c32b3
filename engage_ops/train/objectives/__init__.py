"""Objectives, one to a file."""

from .base import Objective
from .bgrl import BGRL
from .cca_ssg import CCASSG
from .jse import JSE
from .lagraph import LaGraph
from .simclr import SimCLR
from .simsiam import SimSiam

OBJECTIVES: dict[str, type[Objective]] = {
    "simclr": SimCLR,
    "simsiam": SimSiam,
    "jse": JSE,
    "bgrl": BGRL,
    "cca-ssg": CCASSG,
    "lagraph": LaGraph,
}

__all__ = ["OBJECTIVES", "Objective"]
