"""Objectives, one to a file."""

from .base import Objective

__all__ = ["Objective"]
