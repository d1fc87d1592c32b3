"""All that decides the results of a run. It is written before the run starts, and again with its results."""

import statistics
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from ..config.settings import Settings
from ..config.spelling import find_name
from .identity import data_digest, label_digest
from .sources import Source
from .storage import read_results, write_results

RESULTS = "results.json"
REQUEST = "request.json"  # the record of a run that is not finished

Run = dict[str, Any]  # what one seed gave
# Results of format version 1 do not say which release computed them.
BEFORE_RELEASES_WERE_RECORDED = "≤ 0.2.0"


@dataclass(frozen=True)
class Record:
    source: Source
    settings: Settings
    seeds: int = 1  # that were asked for
    evaluation: Mapping[str, Any] = field(default_factory=lambda: {"split": "random"})
    digests: Mapping[str, str] = field(default_factory=dict)  # none in version 1

    @staticmethod
    def digests_of(data: Data) -> dict[str, str]:
        return {"data": data_digest(data), "labels": label_digest(data)}

    @classmethod
    def read(cls, path: Path) -> tuple["Record", list[Run]]:
        stored = read_results(path)
        settings, runs = Settings.from_dict(stored["settings"]), stored["runs"]
        if stored["format_version"] == 1:
            return cls(
                Source({"dataset": stored["dataset"], "like_version_1": True}), settings, len(runs)
            ), runs
        try:
            asked = (stored[key] for key in ("seeds_asked", "evaluation", "digests"))
            return cls(Source(stored["source"]), settings, *asked), runs
        except KeyError as error:
            raise ValueError(f"{path} is damaged: it has no {error}") from error

    def write(self, path: Path, runs: list[Run]) -> None:
        write_results(path, self.results(runs))

    def results(self, runs: list[Run]) -> dict[str, Any]:
        test, validation = (
            [run[key] for run in runs if run[key] is not None] for key in ("accuracy", "validation_accuracy")
        )
        return {
            "dataset": self.source.name,
            "seeds": len(runs),
            "metric": runs[-1].get("metric", "accuracy") if test else None,
            "accuracy_mean": statistics.fmean(test) if test else None,
            "accuracy_std": statistics.pstdev(test) if test else None,
            "validation_accuracy_mean": statistics.fmean(validation) if validation else None,
            "releases": releases(runs),
            "source": self.source.options,
            "digests": dict(self.digests),
            "evaluation": dict(self.evaluation),
            "seeds_asked": self.seeds,
            "settings": asdict(self.settings),
            "runs": runs,
        }

    def require_same(self, new: "Record", path: Path, more_epochs: bool = False) -> None:
        """Refuses to let `new` continue this run. Files may have moved, but not changed."""
        changes = self.settings.differences(new.settings, more_epochs)
        for name in sorted(self.evaluation.keys() | new.evaluation.keys()):
            was, now = self.evaluation.get(name), new.evaluation.get(name)
            changes += [f"{name} was {was}, now {now}"] * (was != now)
        differing = [
            name for name in self.digests if new.digests.get(name, self.digests[name]) != self.digests[name]
        ]
        if differing:
            changes.append("the data differs" if "data" in differing else "the labels or the split differ")
        if (differing or not self.digests) and not find_name(new.source.name, [self.source.name]):
            changes = [f"the data set was {self.source.name}, now {new.source.name}"]
        if changes:
            raise ValueError(f"{path} belongs to another run: {'; '.join(changes)}")

    def finished_seeds(self, results_file: Path | None) -> list[Run]:
        """Those that `results_file` holds, which must be of this run."""
        if results_file is None or not results_file.exists():
            return []
        stored, runs = self.read(results_file)
        stored.require_same(self, results_file)
        return runs


def stored_record(folder: Path) -> Record | None:
    for name in (REQUEST, RESULTS):
        if (folder / name).exists():
            return Record.read(folder / name)[0]
    return None


def releases(runs: list[Run]) -> list[str]:
    """The releases that computed these seeds, oldest first."""
    return list(dict.fromkeys(run.get("release", BEFORE_RELEASES_WERE_RECORDED) for run in runs))
