"""The public data sets that the command line knows by name."""

import os
from collections.abc import Callable
from pathlib import Path

from aiohttp import ClientError
from torch_geometric.data import Dataset
from torch_geometric.datasets import Amazon, Planetoid, WikiCS

from ..config.spelling import find_name, suggestion
from .tu_files import CheckedTUDataset


def _wiki_cs(root: str, name: str) -> Dataset:
    return WikiCS(os.path.join(root, name), is_undirected=True)


def _tu(root: str, name: str) -> Dataset:
    dataset = CheckedTUDataset(root, name)
    # Node labels are the features, as in the paper. Some sets have only continuous attributes.
    return dataset if dataset.num_node_features else CheckedTUDataset(root, name, use_node_attr=True)


NODE_LEVEL: dict[str, Callable[[str, str], Dataset]] = {
    "Cora": Planetoid,
    "CiteSeer": Planetoid,
    "PubMed": Planetoid,
    "WikiCS": _wiki_cs,
    "Computers": Amazon,
    "Photo": Amazon,
}
# Any other name is tried as a TU data set too; these are the ones whose spelling can be corrected.
GRAPH_LEVEL = (
    *("NCI1", "PROTEINS", "DD", "PTC_MR", "COLLAB", "REDDIT-BINARY", "REDDIT-MULTI-5K", "IMDB-BINARY"),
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


def load_dataset(name: str, root: str | os.PathLike[str]) -> Dataset:
    """A Planetoid, Amazon, WikiCS or TU data set from `root/NAME`. PyG downloads it if it is not there."""
    root = Path(root).expanduser()
    name = canonical_name(name)
    present = [raw.parent.name for raw in sorted(root.glob("*/raw")) if any(raw.iterdir())]
    folder = name if name in present else find_name(name, present) or name
    # PyG makes these before it downloads; a failed attempt should leave nothing behind.
    made = [path for path in (root / folder / "raw", root / folder) if not path.exists()]
    try:
        return NODE_LEVEL.get(name, _tu)(str(root), folder)
    except (OSError, ClientError) as error:
        for path in made:
            if path.is_dir() and not any(path.iterdir()):
                path.rmdir()
        if isinstance(error, (PermissionError, NotADirectoryError)):
            raise
        known = [*NODE_LEVEL, *GRAPH_LEVEL, *present]
        hint = "" if folder in known else suggestion(name, known)
        raise FileNotFoundError(
            f"data set '{name}' is missing or incomplete in {root / folder / 'raw'}, and downloading it "
            f"failed ({type(error).__name__}: {error}).{hint or ' Check the name and the network.'}"
        ) from error
