"""Which words decide a review's sentiment? Dependency trees of SST-2, a classifier, and its explanations.

The graphs are made like Graph-SST2's (Yuan et al., TPAMI 2022), but they are not the published files: the
sentences, the parser and the word vectors differ. docs/explanations.md says what to install.
"""

import argparse
from pathlib import Path

import torch
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer
from torch_geometric.utils import scatter, to_undirected

from engage_ops.explain import ClassActivation, LinearProbe, pictures
from engage_ops.train import Trainer

CLASSES = ("negative", "positive")


def read_sentences(path, limit=None):
    """Each line has a label, 0 or 1, and words with spaces between them. `limit` takes a fixed sample."""
    lines = [line.split() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    if wrong := [line for line in lines if line[0] not in ("0", "1") or len(line) < 2]:
        raise ValueError(f"{path}: a line must be 0 or 1 and a sentence, got {' '.join(wrong[0])!r}")
    sample = torch.randperm(len(lines), generator=torch.Generator().manual_seed(0))[:limit].sort().values
    return [lines[i][1:] for i in sample], [int(lines[i][0]) for i in sample]


def parse(sentences, parser):
    """For each word, the place of its head. A root is its own."""
    import spacy
    from spacy.tokens import Doc

    language = spacy.load(parser, enable=["tok2vec", "parser"])
    documents = language.pipe(Doc(language.vocab, words) for words in sentences)
    return [[word.head.i for word in document] for document in documents]


@torch.no_grad()
def word_vectors(sentences, name):
    """For each sentence, a vector for each word in its context."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model, vectors = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name), {}
    # Sentences of like length share a batch, which saves padding.
    for rows in torch.tensor([len(words) for words in sentences]).argsort().split(64):
        chosen = [sentences[row] for row in rows]
        pieces = tokenizer(chosen, is_split_into_words=True, padding=True, return_tensors="pt")
        for place, (row, states) in enumerate(zip(rows, model(**pieces).last_hidden_state, strict=True)):
            vectors[int(row)] = mean_of_pieces(states, pieces.word_ids(place), len(sentences[row]))
    return [vectors[row] for row in range(len(sentences))]


def mean_of_pieces(states, word_of_piece, words):
    """The model splits words into pieces, and adds some that belong to no word."""
    word = torch.tensor([words if place is None else place for place in word_of_piece])
    return scatter(states, word, dim_size=words + 1, reduce="mean")[:words]


def sentence_graph(words, heads, vectors, label):
    arcs = torch.tensor([range(len(words)), heads])
    edge_index = to_undirected(arcs[:, arcs[0] != arcs[1]], num_nodes=len(words))
    return Data(vectors, edge_index, y=torch.tensor([label]), words=words)


def load(path, limit, options):
    sentences, labels = read_sentences(path, limit)
    parts = sentences, parse(sentences, options.parser), word_vectors(sentences, options.vectors), labels
    return Batch.from_data_list([sentence_graph(*sentence) for sentence in zip(*parts, strict=True)])


def train_and_draw(train, held_out, shown, epochs, out):
    for name, passes in (("untrained", 0), ("trained", epochs)):
        trainer = Trainer(train, encoder="gcn", widths=(256,), epochs=passes, device="cpu").fit()
        probe = LinearProbe(trainer.encoder, train)
        predicted = probe(held_out.x, held_out.edge_index, held_out.batch).argmax(dim=1)
        print(f"{name}: {(predicted == held_out.y).float().mean():.1%} of {len(held_out)} held-out sentences")

    config = {"mode": "multiclass_classification", "task_level": "graph", "return_type": "raw"}
    explainer = Explainer(probe, ClassActivation(output=1), "model", config, node_mask_type="object")
    explanation = explainer(held_out.x, held_out.edge_index, batch=held_out.batch)
    short = (held_out.ptr.diff() - 11).abs() <= 3
    shown = (
        shown or [int(i) for label in (0, 1) for i in (short & (held_out.y == label)).nonzero()[:2]] or [0]
    )
    titles = [f"{CLASSES[held_out.y[i]]}, taken for {CLASSES[predicted[i]]}" for i in shown]
    pictures.save(pictures.draw_explanation(explanation, shown, titles=titles, words=held_out.words), out)
    print(f"Wrote {out}: red words speak for a positive review, and blue ones against")
    return explanation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with train.txt and dev.txt")
    parser.add_argument("--out", type=Path, default=Path("sentences.png"))
    parser.add_argument("--show", type=int, nargs="+", help="sentences of dev.txt; default: some short ones")
    parser.add_argument("--limit", type=int, help="use only this many sentences of each file")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--parser", default="en_core_web_sm", help="a spaCy model, or its folder")
    parser.add_argument(
        "--vectors",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="a transformers model, or its folder",
    )
    options = parser.parse_args()
    count = len(read_sentences(options.folder / "dev.txt", options.limit)[0])
    if not all(0 <= number < count for number in options.show or ()):
        parser.error(f"--show takes numbers from 0 to {count - 1}")
    train, held_out = (
        load(options.folder / name, options.limit, options) for name in ("train.txt", "dev.txt")
    )
    train_and_draw(train, held_out, options.show, options.epochs, options.out)


if __name__ == "__main__":
    main()
