"""What a checkpoint holds, in every format version, and when one is written."""

import time
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from engage_ops import __version__

from ..config.parts import CUSTOM
from ..config.settings import Settings
from .storage import read_checkpoint, write_checkpoint

CHECKPOINT_FILE = "checkpoint.pt"  # in a run's folder
CHECKPOINT_SECONDS = 30.0


@dataclass(frozen=True)
class Inputs:
    """What a model must know of its training data to embed other data."""

    level: str | None  # None where version 1 does not tell: the data to embed then decides
    num_features: int  # 0 where version 1 does not tell
    has_features: bool = False
    attributes: tuple[str, ...] = ()  # the optional tensors that the data had
    x_like: Tensor | None = None  # see `Custom`
    sampled: bool = False  # whether the graph stayed off the device


@dataclass
class Checkpoint:
    settings: Settings
    seed: int
    data: str | int  # `data_digest`, or in version 1 `version_1_checksum`
    parts: dict[str, str] | None  # `part_digests`; version 1 has none
    inputs: Inputs
    encoder: dict[str, Tensor]
    calibrated: bool  # whether the encoder's BatchNorm statistics are those of the clean data
    objective: dict[str, Tensor]
    optimizer: dict[int, Any]
    scores: Tensor | None
    history: list[dict[str, float]]
    losses: Tensor | None = None  # of the steps taken in an epoch that is not finished
    stopped: bool = False  # by `Trainer.stop`
    path: Path | None = None  # where it was read from

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        content = read_checkpoint(path)
        content |= {"settings": Settings.from_dict(content["settings"]), "path": path}
        try:
            if content["format_version"] == 1:
                content |= _missing_in_version_1(content)
            else:
                content["inputs"] = Inputs(**content["inputs"])
            return cls(**{field.name: content[field.name] for field in fields(cls)})
        except (KeyError, TypeError, StopIteration) as error:
            raise ValueError(f"{path} is damaged: an entry is missing or wrong ({error})") from error

    def write(self, path: Path) -> None:
        content = {name: value for name, value in vars(self).items() if name != "path"}
        plain = {"settings": asdict(self.settings), "inputs": vars(self.inputs), "release": __version__}
        write_checkpoint(path, content | plain)

    def load_weights(self, module: nn.Module, weights: dict[str, Tensor]) -> None:
        try:
            module.load_state_dict(weights)
        except RuntimeError as error:
            raise ValueError(f"the weights in {self.path} do not fit this model: {error}") from error


def _missing_in_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """It does not describe the data, but the shapes of its weights mostly do."""
    settings, encoder = content["settings"], content["encoder"]
    level, num_features = "node" if settings.fanout else None, 0
    if settings.encoder != CUSTOM:
        num_features = next(w.size(1) for name, w in encoder.items() if name.endswith(".weight"))
        heads = [weight.size(1) for weight in content["objective"].values() if weight.dim() == 2]
        if heads and len(settings.widths) > 1 and settings.objective != CUSTOM:
            level = "graph" if heads[0] == sum(settings.widths) else "node"
    return {
        "parts": None,
        "inputs": Inputs(level, num_features, sampled=bool(settings.fanout)),
        "calibrated": len(content["history"]) == settings.epochs
        and all(count > 0 for name, count in encoder.items() if name.endswith("num_batches_tracked")),
        "losses": None,
        "stopped": False,
    }


class Clock:
    """Says when the next checkpoint is due."""

    def __init__(self) -> None:
        self._saved = self._epoch_began = time.monotonic()

    def due_after_step(self) -> bool:
        # A short epoch is left to finish: a save waits for the device.
        return time.monotonic() - self._epoch_began >= CHECKPOINT_SECONDS / 10 and self._due()

    def due_after_epoch(self) -> bool:
        self._epoch_began = time.monotonic()
        return self._due()

    def _due(self) -> bool:
        if time.monotonic() - self._saved < CHECKPOINT_SECONDS:
            return False
        self._saved = time.monotonic()
        return True
