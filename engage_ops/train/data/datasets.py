"""The public data sets that the command line knows by name."""

import errno
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp import ClientError
from torch_geometric.data import Dataset
from torch_geometric.datasets import Amazon, Planetoid, WikiCS

from ..config.spelling import find_name, suggestion

# These are the disk's doing, not the network's.
DISK_ERRORS = [
    getattr(errno, name)
    for name in ("EACCES", "EDQUOT", "EFBIG", "EIO", "EISDIR", "ENOSPC", "ENOTDIR", "EPERM", "EROFS")
]


class _FromRawFiles(Dataset):
    """Leaves PyG's cache alone: it outlives changes to the files, and another program's `pre_transform`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        with TemporaryDirectory() as self._scratch:
            super().__init__(*args, **kwargs)

    @property
    def processed_dir(self) -> str:
        return self._scratch

    def _process(self) -> None:
        try:
            self.process()
        except OSError:
            raise
        except Exception as error:  # damaged bytes can make PyG's readers raise almost anything
            raise ValueError(f"reading {self.raw_dir} failed ({type(error).__name__}: {error})") from error


class _Planetoid(_FromRawFiles, Planetoid):
    pass


class _Amazon(_FromRawFiles, Amazon):
    pass


class _WikiCS(_FromRawFiles, WikiCS):
    def __init__(self, root: str, name: str) -> None:
        super().__init__(os.path.join(root, name), is_undirected=True)


NODE_LEVEL: dict[str, Callable[[str, str], Dataset]] = {
    "Cora": _Planetoid,
    "CiteSeer": _Planetoid,
    "PubMed": _Planetoid,
    "WikiCS": _WikiCS,
    "Computers": _Amazon,
    "Photo": _Amazon,
}
PAPER_GRAPH_SETS = (
    "NCI1",
    "PROTEINS",
    "DD",
    "PTC_MR",
    "COLLAB",
    "REDDIT-BINARY",
    "REDDIT-MULTI-5K",
    "IMDB-BINARY",
)
# Any other name is tried as a TU data set too; these are the ones whose spelling can be corrected.
GRAPH_LEVEL = (
    *PAPER_GRAPH_SETS,
    *("MUTAG", "Mutagenicity", "ENZYMES", "NCI109", "IMDB-MULTI", "REDDIT-MULTI-12K"),
    *("AIDS", "BZR", "COX2", "DHFR", "FRANKENSTEIN", "PROTEINS_full", "PTC_FM", "PTC_FR", "PTC_MM"),
    *("deezer_ego_nets", "github_stargazers", "reddit_threads", "twitch_egos"),
)
PAPER_SPELLINGS = {
    "Amazon-Computers": "Computers",
    "Amazon-Photo": "Photo",
    "RDT-B": "REDDIT-BINARY",
    "RDT-M5K": "REDDIT-MULTI-5K",
    "IMDB-B": "IMDB-BINARY",
}


def canonical_name(name: str) -> str:
    found = find_name(name, [*NODE_LEVEL, *GRAPH_LEVEL, *PAPER_SPELLINGS]) or name
    return PAPER_SPELLINGS.get(found, found)


def load_dataset(name: str, root: str | os.PathLike[str], *, like_version_1: bool = False) -> Dataset:
    """A Planetoid, Amazon, WikiCS or TU data set from `root/NAME`. PyG downloads it if it is not there.

    `like_version_1` reads TU files as releases 0.1.0 and 0.2.0 did, for their checkpoints.
    """
    root = Path(root).expanduser()
    name = canonical_name(name)
    present = [raw.parent.name for raw in sorted(root.glob("*/raw")) if any(raw.iterdir())]
    folder = name if name in present else find_name(name, present) or name
    # PyG makes these before it downloads; a failed attempt should leave nothing behind.
    made = [path for path in (root / folder / "raw", root / folder) if not path.exists()]
    try:
        if name in NODE_LEVEL:
            return NODE_LEVEL[name](str(root), folder)
        from .tu_dataset import CheckedTUDataset  # only this needs pandas

        return CheckedTUDataset(str(root), folder, name in PAPER_GRAPH_SETS, like_version_1)
    except (OSError, ClientError) as error:
        for path in made:
            if path.is_dir() and not any(path.iterdir()):
                path.rmdir()
        if getattr(error, "errno", None) in DISK_ERRORS:
            raise
        known = [*NODE_LEVEL, *GRAPH_LEVEL, *present]
        hint = "" if folder in known else suggestion(name, known)
        raise FileNotFoundError(
            f"data set '{name}' is missing or incomplete in {root / folder / 'raw'}, and downloading it "
            f"failed ({type(error).__name__}: {error}).{hint or ' Check the name and the network.'}"
        ) from error
