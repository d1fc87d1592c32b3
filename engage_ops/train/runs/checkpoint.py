"""What a checkpoint holds, in every format version, and when one is written."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch_geometric.data import Data

from engage_ops import __version__

from ..config.parts import CUSTOM
from ..config.settings import Settings
from ..data.preparation import Inputs
from .identity import data_digest, version_1_checksum
from .storage import read_checkpoint, write_checkpoint

CHECKPOINT_FILE = "checkpoint.pt"  # in a run's folder
CHECKPOINT_SECONDS = 30.0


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

    @property
    def version(self) -> int:
        return 1 if isinstance(self.data, int) else 2

    def is_of(self, data: Data) -> bool:
        if self.version == 1:
            return self.data == version_1_checksum(data, self.settings.max_degree)
        return self.data == data_digest(data)

    def require_same(self, settings: Settings, seed: int, data: Data, parts: dict[str, str]) -> None:
        """Refuses to let another run continue from here."""
        changes = self.settings.differences(settings, more_epochs=True)
        if self.seed != seed:
            changes.append(f"seed was {self.seed}, now {seed}")
        if not self.is_of(data):
            changes.append("the data differs")
        if self.parts is not None and not changes:
            changes += [
                f"the {kind} differs (if it only looks different, continue with Trainer.load)"
                for kind in sorted(self.parts.keys() | parts.keys())
                if self.parts.get(kind) != parts.get(kind)
            ]
        if changes:
            raise ValueError(f"{self.path} belongs to another run: {'; '.join(changes)}")


def load_weights(module: nn.Module, weights: Mapping[str, Tensor], origin: object) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"the weights of {origin} do not fit this model: {error}") from error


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
        "inputs": Inputs(level=level, num_features=num_features),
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
