import re
import sys

import pytest
import torch
from torch_geometric.data import Batch

from examples import class_graphs, sentence_graphs


def test_sentences_are_read_with_their_labels(tmp_path):
    path = tmp_path / "train.txt"
    path.write_bytes("\ufeff1 crème brûlée !\r\n\r\n0 dull\r\n".encode())
    assert sentence_graphs.read_sentences(path) == ([["crème", "brûlée", "!"], ["dull"]], [1, 0])
    assert len(sentence_graphs.read_sentences(path, limit=1)[0]) == 1
    path.write_text("sentence label\n")
    with pytest.raises(ValueError, match="must be 0 or 1 and a sentence, got 'sentence label'"):
        sentence_graphs.read_sentences(path)


def test_a_word_is_the_mean_of_its_pieces():
    states = torch.tensor([[9.0], [1], [2], [4], [9], [9]])
    assert sentence_graphs.mean_of_pieces(states, [None, 0, 1, 1, None, None], 2).tolist() == [[1], [3]]


def test_a_tree_has_an_edge_for_each_word_but_the_root():
    graph = sentence_graphs.sentence_graph(["a", "fine", "film"], [2, 2, 2], torch.eye(3), 1)
    assert graph.edge_index.T.tolist() == [[0, 2], [1, 2], [2, 0], [2, 1]]
    assert sentence_graphs.sentence_graph(["dull"], [0], torch.eye(1), 0).num_edges == 0


def test_the_deciding_word_is_found(tmp_path, capsys):
    vocabulary, graphs = ["bad", "good", "the", "film", "is", "very"], []
    for label in [0, 1] * 40:
        words = [*torch.randint(2, 6, (7,)).tolist(), label]
        heads = [*range(1, 8), 7]
        graphs.append(
            sentence_graphs.sentence_graph([vocabulary[w] for w in words], heads, torch.eye(6)[words], label)
        )
    train, held_out = Batch.from_data_list(graphs[:60]), Batch.from_data_list(graphs[60:])
    explanation = sentence_graphs.train_and_draw(train, held_out, None, 1, tmp_path / "words.svg")
    assert "\ntrained: 100.0% of 20" in capsys.readouterr().out
    assert (explanation.contribution[7::8] > 0).equal(held_out.y == 1)
    assert "good" in (tmp_path / "words.svg").read_text()


@pytest.mark.slow
def test_real_sentences(data_root, tmp_path, monkeypatch, capsys):
    for need in ("spacy", "en_core_web_sm", "transformers"):
        pytest.importorskip(need)
    out = tmp_path / "sentences.png"
    monkeypatch.setattr(sys, "argv", ["", str(data_root / "sst2"), "--limit", "400", "--out", str(out)])
    sentence_graphs.main()
    assert float(re.search(r"^trained: ([\d.]+)%", capsys.readouterr().out, re.MULTILINE)[1]) > 60
    assert out.read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_graphs_for_mutags_classes(data_root, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "--root", str(data_root), "--out", str(tmp_path / "graphs.png")])
    class_graphs.main()
    probabilities = re.findall(r"mutagenic: ([\d.]+)%", capsys.readouterr().out)
    assert len(probabilities) == 6
    assert min(map(float, probabilities)) > 95
    assert (tmp_path / "graphs.png").exists()
