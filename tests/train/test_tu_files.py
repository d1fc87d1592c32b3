"""TU data sets as users write them."""

import os

import pytest

from engage_ops.train import load_dataset

# A path of three nodes, a pair, and a lone node.
FILES = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n1\n2\n2\n3\n",
    "node_labels": "0\n1\n0\n1\n1\n0\n",
    "graph_labels": "1\n0\n1\n",
}


def load(root, files):
    (root / "Mine/raw").mkdir(parents=True, exist_ok=True)
    for part, text in files.items():
        (root / f"Mine/raw/Mine_{part}.txt").write_bytes(text.encode())
    return [(graph.num_nodes, graph.num_edges, graph.y.item()) for graph in load_dataset("Mine", root)]


@pytest.mark.parametrize(
    "save",
    [
        str,
        str.rstrip,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"\ufeff{text}",
        lambda text: f"{text}\n \n",
        lambda text: text.replace(" ", ""),
    ],
    ids=["clean", "no last break", "CRLF", "BOM", "blank lines", "no spaces"],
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
        ("A", "1\t2\n2\t1\n", "ints between commas"),
        ("A", "source, target\n1, 2\n2, 1\n", "ints between commas.*source"),
        ("A", "", "two or more lines"),
        ("graph_indicator", "0\n0\n0\n1\n1\n2\n", "number the graphs from 1"),
        ("graph_indicator", "1\n1\n1\n3\n3\n2\n", "in order"),
        ("graph_labels", "1\n0\n", "each of the 3 graphs, got 2"),
        ("node_labels", "1\n", "each of the 6 nodes, got 1"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, part, text, message):
    with pytest.raises(ValueError, match=f"Mine_{part}.txt.*{message}"):
        load(tmp_path, FILES | {part: text})


def test_changed_files_are_read_again(tmp_path):
    load(tmp_path, FILES)
    os.utime(tmp_path / "Mine/processed/data.pt", (0, 0))
    assert [label for *_, label in load(tmp_path, FILES | {"graph_labels": "0\n0\n1\n"})] == [0, 0, 1]
