"""Where the data of a run comes from: a data set by its name, tables of edges and nodes, or molecules."""

from pathlib import Path
from typing import Any, NamedTuple

from torch_geometric.data import Data

from ..data.collation import collate
from ..data.datasets import canonical_name, load_dataset

# The option that names each kind of source, and the others that the kind takes.
_COLUMNS = ("id", "label", "split", "decimal")
OPTIONS = {
    "dataset": ("root", "like_version_1"),
    "edges": ("nodes", "features", "categorical", "directed", "source", "target", "weight", *_COLUMNS),
    "molecules": ("smiles", *_COLUMNS),
}


class Source(NamedTuple):
    """`options` are the keywords of the reader, as JSON holds them."""

    options: dict[str, Any]

    @property
    def kind(self) -> str:
        return next(kind for kind in OPTIONS if kind in self.options)

    @property
    def name(self) -> str:
        given = self.options[self.kind]
        return canonical_name(given) if self.kind == "dataset" else Path(given).name

    @property
    def dataset(self) -> str | None:
        """The name by which settings may be tuned."""
        return self.name if self.kind == "dataset" else None

    def load(self) -> tuple[Data, str]:
        """The data, and what its reader has to say of it."""
        options = dict(self.options)
        given = options.pop(self.kind)
        if self.kind == "dataset":
            if "root" not in options:
                raise ValueError(f"the data set {given} needs the folder that holds it: give --root")
            dataset = load_dataset(given, **options)
            return collate(dataset), getattr(dataset, "summary", "")
        if self.kind == "edges":
            from ..data.tables import read_tables

            return read_tables(given, **options), ""
        from ..data.molecules import read_molecules

        return read_molecules(given, **options), ""
