"""A set of graphs from a table of SMILES."""

import warnings
from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_rdmol

from .columns import read_targets
from .table_files import FilePath, Table

ROWS_NAMED = 10


def read_molecules(
    path: FilePath,
    *,
    smiles: str | None = None,
    id: str | None = None,
    label: str | Sequence[str] = (),
    split: str | None = None,
    decimal: str | None = None,
) -> Batch:
    """The molecules of a CSV, TSV or Parquet file, with PyG's categories of atoms and bonds.

    Rows that do not parse are left out with a warning. `rows` holds each molecule's place in the table,
    counted from 0, and `write_embeddings` leaves the others empty.

    Args:
        smiles: the column of SMILES, by default "smiles".
        id: the column of `ids`, by default the SMILES.
        label, split, decimal: as for `read_tables`.
    """
    chem = _rdkit()
    from rdkit.rdBase import BlockLogs

    table = Table(path)
    smiles = table.find(smiles or "smiles")
    id = smiles if id is None else table.find(id)
    texts, ids = table.text(smiles).tolist(), table.text(id).tolist()
    targets = read_targets(table, label, split, decimal)
    by_row = {name: targets.pop(name) for name in list(targets) if isinstance(targets[name], Tensor)}
    if targets.get("task") == "classes" and all(len(names) == 2 for names in targets["classes"]):
        targets["task"] = "binary"  # ROC-AUC, as MoleculeNet reports it

    parser = chem.SmilesParserParams()
    parser.parseName = False  # or "CC O" would be ethane, named O
    with BlockLogs():
        parsed = [_graph(chem.MolFromSmiles(text, parser) if text.isascii() else None) for text in texts]
    rows = [row for row, graph in enumerate(parsed) if graph is not None]
    if not rows:
        table.refuse(smiles, [True] * len(table), "is not a SMILES that RDKit reads, nor is any other")
    if len(rows) < len(table):
        failed = [number for number, graph in zip(table.frame.index, parsed, strict=True) if graph is None]
        named = ", ".join(map(str, failed[:ROWS_NAMED])) + ", ..." * (len(failed) > ROWS_NAMED)
        warnings.warn(
            f"{table.path}: {len(failed):,} of {len(table):,} rows hold no SMILES that RDKit and PyG read, "
            f"and get no embedding: row {named}",
            stacklevel=2,
        )
    graphs = [graph for graph in parsed if graph is not None]
    for row, graph in zip(rows, graphs, strict=True):
        graph.update(
            {"smiles": texts[row], "ids": ids[row]} | {k: v[row : row + 1] for k, v in by_row.items()}
        )
    batch = Batch.from_data_list(graphs)
    return batch.update(targets | {"id_name": id, "rows": torch.tensor(rows), "row_ids": ids})


def scaffolds(smiles: Sequence[str]) -> list[str]:
    """Each molecule's Bemis-Murcko scaffold. It is empty for those without a ring, or that do not parse."""
    chem = _rdkit()
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
    from rdkit.rdBase import BlockLogs

    with BlockLogs():
        molecules = (chem.MolFromSmiles(text) for text in smiles)
        return ["" if molecule is None else MurckoScaffoldSmiles(mol=molecule) for molecule in molecules]


def _graph(molecule: object) -> Data | None:
    try:
        graph = None if molecule is None else from_rdmol(molecule)
    except ValueError:  # a charge or a kind of bond for which PyG has no category
        return None
    return graph if graph is not None and len(graph.x) else None


def _rdkit() -> ModuleType:
    try:
        from rdkit import Chem
    except ImportError as error:
        raise ImportError("molecules need RDKit: pip install 'engage-ops[molecules]'") from error
    return Chem
