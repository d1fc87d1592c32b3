"""What a model remembers of its training data, so that it sees any other data in the same way."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from torch_geometric.data import Data

from ..config.parts import CUSTOM, ENCODERS
from ..config.settings import Settings
from .features import Features


@dataclass(frozen=True)
class Inputs:
    features: dict[str, Any] = field(default_factory=dict)  # the state of `Features`
    column_names: dict[str, list[str]] | None = None  # of `x` and `edge_attr`, if they came from TU files
    level: str | None = None  # None where format version 1 does not tell: the data to embed then decides
    num_features: int = 0  # 0 where version 1 does not tell
    has_features: bool = False
    attributes: tuple[str, ...] = ()  # the optional tensors that the data had
    x_like: Tensor | None = None  # see `Custom`

    def transform(self, data: Data) -> Data:
        """`data` with the columns of the training data, through the fitted features."""
        ours, theirs = self.column_names or {}, data.get("column_names") or {}
        for key in ours.keys() & theirs.keys():
            if ours[key] != theirs[key]:
                data = copy.copy(data).update({key: _in_order(data[key], theirs[key], ours[key])})
        return Features(self.features)(data)


def fit_features(data: Data, settings: Settings) -> Features:
    if settings.features == "given":
        return Features()
    reads_edges = settings.encoder == CUSTOM or "edge_attr" in ENCODERS[settings.encoder].arguments
    return Features.fit(data, edges=reads_edges)


def _in_order(values: Tensor, names: list[str], wanted: list[str]) -> Tensor:
    """A label is named "file=value". Other files may lack one that training saw, or have a new one."""
    sources, needed = ({name.partition("=")[0] for name in group} for group in (names, wanted))
    if needed - sources:
        raise ValueError(f"the model was trained with {min(needed - sources)}, which the data lacks")
    place = {name: column for column, name in enumerate(names)}
    if new := [name for name in sorted(place.keys() - set(wanted)) if values[:, place[name]].any()]:
        warnings.warn(f"the model has not seen {', '.join(new[:5])}, and ignores them", stacklevel=2)
    result = values.new_zeros(len(values), len(wanted))
    found = [column for column, name in enumerate(wanted) if name in place]
    result[:, found] = values[:, [place[wanted[column]] for column in found]]
    return result
