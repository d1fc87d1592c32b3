"""TU data sets as users write them."""

import errno
import os
import re
import shutil

import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.datasets import Planetoid, TUDataset
from torch_geometric.transforms import NormalizeFeatures

from engage_ops.cli import main
from engage_ops.train import Trainer, load_dataset
from engage_ops.train.data.collation import collate

# A path of three nodes, a pair, and a lone node.
FILES = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n1\n2\n2\n3\n",
    "node_labels": "0\n1\n0\n1\n1\n0\n",
    "graph_labels": "1\n0\n1\n",
}


def write(root, files, name="Mine"):
    (root / name / "raw").mkdir(parents=True, exist_ok=True)
    for part, text in files.items():
        (root / name / "raw" / f"{name}_{part}.txt").write_bytes(text.encode())
    return load_dataset(name, root)


def load(root, files, name="Mine"):
    return [(graph.num_nodes, graph.num_edges, graph.y.item()) for graph in write(root, files, name)]


@pytest.mark.parametrize(
    "save",
    [
        str,
        str.rstrip,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"\ufeff{text}",
        lambda text: f"{text}\n \n",
        lambda text: text.replace(" ", ""),
        lambda text: text.replace(", ", "\t"),
        lambda text: text.replace(", ", ";"),
        lambda text: text.replace(",", ""),
        lambda text: re.sub(r"(\d+)", r"\1.0", text),
        lambda text: re.sub(r"(\d+)", r'"\1"', text),
        lambda text: text.replace("\n", ",,\n") + ",,\n",
    ],
    ids=[
        "clean",
        "no last break",
        "CRLF",
        "BOM",
        "blank lines",
        "no spaces",
        "tabs",
        "semicolons",
        "spaces",
        "1.0",
        "quotes",
        "empty cells",
    ],
)
@pytest.mark.parametrize("features", [True, False])
def test_every_graph_is_read_whole(tmp_path, save, features):
    files = {part: save(text) for part, text in FILES.items() if features or part != "node_labels"}
    assert load(tmp_path, files) == [(3, 4, 1), (2, 2, 0), (1, 0, 1)]


@pytest.mark.parametrize(
    ("part", "text", "message"),
    [
        ("A", "0, 1\n1, 0\n", "must hold nodes 1 to 6, got 0 to 1"),
        ("A", "1, 2\n3, 4\n", r"edge between two graphs: \[3, 4\]"),
        ("A", "1, 2.5\n", "whole numbers.*row 1 has 2.5"),
        ("A", "1, 2\n2\n", "row 2 lacks a value"),
        ("A", "source, target\n1, 2\n2, 1\n", "no header.*source"),
        ("A", "", "empty"),
        ("graph_indicator", "1\n1\n1\n2\n2\n103\n", "gap: no node is in graph 3"),
        ("graph_indicator", "0\n0\n0\n1\n1\n2\n", "number the graphs from 1"),
        ("graph_indicator", "1\n1\n1\n3\n3\n2\n", "in order"),
        ("graph_labels", "1\n0\n", "each of the 3 graphs, got 2"),
        ("node_labels", "1\n", "each of the 6 nodes, got 1"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, part, text, message):
    with pytest.raises(ValueError, match=f"Mine_{part}.txt.*{message}"):
        load(tmp_path, FILES | {part: text})


def test_the_files_are_read_as_they_are_now(tmp_path):
    assert write(tmp_path, FILES).num_node_features == 2
    labels = tmp_path / "Mine/raw/Mine_graph_labels.txt"
    labels.write_text("0\n0\n1\n")
    os.utime(labels, (0, 0))  # older than any cache
    (tmp_path / "Mine/raw/Mine_node_labels.txt").unlink()
    dataset = load_dataset("Mine", tmp_path)
    assert dataset.y.tolist() == [0, 0, 1] and dataset.num_node_features == 0


def test_another_programs_cache_is_neither_read_nor_written(tmp_path, data_root):
    shutil.copytree(data_root / "Cora/raw", tmp_path / "Cora/raw")
    write(tmp_path, FILES)
    Planetoid(tmp_path, "Cora", pre_transform=NormalizeFeatures())
    (tmp_path / "Mine/processed").mkdir()
    (tmp_path / "Mine/processed/data.pt").write_bytes(b"half a cache")
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    assert load_dataset("Cora", tmp_path).x.unique().tolist() == [0, 1]
    assert len(load_dataset("Mine", tmp_path)) == 3
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")} == before


def test_a_full_disk_is_not_blamed_on_the_download(data_root, monkeypatch):
    def save(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"^\[Errno 28\] No space left"):
        patch.setattr(Planetoid, "save", save)
        load_dataset("Cora", data_root)
    assert load_dataset("Cora", data_root).num_classes == 7


@pytest.mark.parametrize("name", ["MUTAG", "PTC_MR", pytest.param("PROTEINS", marks=pytest.mark.slow)])
def test_public_sets_equal_pygs(name, data_root, tmp_path):
    shutil.copytree(data_root / name / "raw", tmp_path / name / "raw")
    ours, theirs = (
        collate(load_dataset(name, tmp_path)),
        Batch.from_data_list(list(TUDataset(tmp_path, name))),
    )
    assert all(ours[key].equal(value) for key, value in theirs)
    assert all(ours[7][key].equal(value) for key, value in theirs[7])


def test_an_edge_listed_once_goes_both_ways(tmp_path):
    files = FILES | {"A": "1, 2\n3, 2\n2, 3\n4, 5\n", "edge_attributes": "0.5\n2\n3\n4\n"}
    graph = write(tmp_path, files)[0]
    assert graph.edge_index.tolist() == [[0, 1, 1, 2], [1, 0, 2, 1]]
    assert graph.edge_attr.flatten().tolist() == [0.5, 0.5, 3, 2]


def test_every_file_is_used_or_named(tmp_path, capsys):
    files = FILES | {"node_attributes": "0,5;1\n" * 6, "edge_labels": "0\n0\n1\n1\n0\n0\n"}
    files |= {"edge_attributes": "0.25\n" * 6, "graph_attributes": "7\n8\n9\n", "node_lables": "1\n"}
    graph = write(tmp_path, files)[0]
    assert graph.x[0].tolist() == [0.5, 1, 1, 0] and graph.edge_attr[0].tolist() == [0.25, 1, 0]
    assert graph.y.tolist() == [1]
    assert main(["train", "--dataset", "Mine", "--root", str(tmp_path), "--epochs", "0"]) == 0
    assert (
        "Mine: node features: 2 from node_attributes and 2 from node_labels; edge features: 1 from "
        "edge_attributes and 2 from edge_labels; not used: Mine_graph_attributes.txt, Mine_node_lables.txt"
    ) in capsys.readouterr().out
    assert write(tmp_path, files, "PROTEINS")[0].x[0].tolist() == [1, 0]  # as in the paper


def test_a_large_label_takes_one_column_and_brackets_are_part_of_a_name(tmp_path):
    dataset = write(tmp_path, FILES | {"node_labels": "-1\n100000\n-1\n5\n5\n5\n"}, "set[1]")
    assert dataset.x.argmax(1).tolist() == [0, 2, 0, 1, 1, 1] and dataset.num_features == 3


def test_a_single_graph_with_a_label(tmp_path, capsys):
    assert load(tmp_path, FILES | {"graph_indicator": "1\n" * 6, "graph_labels": "-1\n"}) == [(6, 6, 0)]
    assert main(["train", "--dataset", "Mine", "--root", str(tmp_path), "--epochs", "1"]) == 0
    assert "Evaluation is skipped" in capsys.readouterr().out


def test_a_label_of_minus_one_is_a_class(tmp_path):
    assert write(tmp_path, FILES | {"graph_labels": "-1\n1\n0\n"}).y.tolist() == [0, 2, 1]


def test_other_files_get_the_columns_of_the_training_data(tmp_path):
    trainer = Trainer(write(tmp_path, FILES | {"node_labels": "1\n2\n1\n0\n0\n2\n"}), epochs=0)
    first = {
        "A": "1, 2\n2, 3\n4, 5\n",
        "graph_indicator": "1\n1\n1\n2\n2\n",
        "node_labels": "1\n2\n1\n7\n2\n",
    }
    with pytest.warns(UserWarning, match=r"has not seen node_labels\[0\]=7"):
        torch.testing.assert_close(trainer.embed(write(tmp_path, first, "Other"))[0], trainer.embed()[0])
