"""Tables of SMILES."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.utils import from_smiles

from engage_ops.train import read_molecules, write_embeddings
from engage_ops.train.data.molecules import scaffolds
from engage_ops.train.evaluation.targets import Targets

pytest.importorskip("rdkit")

TABLE = """name,SMILES,a,b,part
ethanol,CCO,1,,train
broken,C1CC,1,0,train
007,c1ccccc1 ,-1,1,test

nothing,,1,1,
split,CC O,1,1,
salt,[Na+],,0,val
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "molecules.csv").write_text(TABLE)
    return tmp_path / "molecules.csv"


def test_rows_that_do_not_parse_are_reported_and_the_others_stay_aligned(file, tmp_path, capfd):
    with pytest.warns(UserWarning, match="3 of 6 rows.*row 3, 6, 7$"):
        data = read_molecules(file, id="name", label=["a", "b"], split="part")
    assert capfd.readouterr().err == ""
    assert data.ids == ["ethanol", "007", "salt"] and data.test_mask.tolist() == [False, True, False]
    assert data.y.nan_to_num(9).tolist() == [[1, 9], [0, 1], [9, 0]] and data.task == "binary"
    for graph, smiles in zip(data.to_data_list(), ("CCO", "c1ccccc1", "[Na+]"), strict=True):
        assert all(graph[key].equal(from_smiles(smiles)[key]) for key in ("x", "edge_index", "edge_attr"))

    for name in ("z.csv", "z.npy"):
        write_embeddings(tmp_path / name, torch.tensor([[1.0], [2], [3]]), data)
    expected = [1, np.nan, 2, np.nan, np.nan, 3]
    np.testing.assert_array_equal(np.load(tmp_path / "z.npy")[:, 0], expected)
    written = pd.read_csv(tmp_path / "z.csv")
    assert written["name"].tolist() == ["ethanol", "broken", "007", "nothing", "split", "salt"]
    np.testing.assert_array_equal(written["dim_0"], expected)


def test_a_column_without_any_smiles_is_refused(file):
    with pytest.raises(ValueError, match=r"'ethanol' is not a SMILES"):
        read_molecules(file, smiles="name")


def test_scaffolds_ignore_side_chains():
    assert scaffolds(["CCO", "Cc1ccccc1", "OCc1ccccc1N", "C1CCCCC1"]) == [
        "",
        "c1ccccc1",
        "c1ccccc1",
        "C1CCCCC1",
    ]


def test_esol_by_scaffold(data_root):
    data = read_molecules(data_root / "molecules/ESOL.csv", label="measured log solubility in mols per litre")
    atoms = torch.zeros(1128, 54).index_put_((data.batch, data.x[:, 0]), torch.ones(1), accumulate=True)
    result = Targets.of(data).evaluate(atoms, "graph", split="scaffold")
    assert result.details() == {"metric": "RMSE", "split": "scaffold", "used": 1128, "left_out": 0}
    assert result.test < 0.8 * data.y.std()
