from types import SimpleNamespace

import pytest
import torch
from explain_samples import ring
from torch_geometric.data import Batch

from engage_ops.explain import ClassGuide
from engage_ops.train import Trainer


@pytest.fixture
def marked():
    """Rings in which the first node alone tells the class."""
    graphs = [ring(8, 4) for _ in range(40)]
    for number, graph in enumerate(graphs):
        graph.y = torch.tensor([number % 2])
        graph.x[0, number % 2] += 10
    return Batch.from_data_list(graphs)


@pytest.mark.parametrize("dtype", [torch.long, torch.float])
def test_the_deciding_nodes_score_highest(marked, dtype, device):
    graph = SimpleNamespace(num_items=40, ptr=marked.ptr, batch=marked.batch)
    scores = ClassGuide(marked.y.to(dtype), torch.arange(20))(graph, lambda: marked.x.to(device), None)
    assert scores.view(40, 8)[:, 0].min() > scores.view(40, 8)[:, 1:].max()
    assert (scores.min(), scores.max()) == (0, 1)


@pytest.mark.parametrize("level", ["graph", "node"])
def test_only_training_labels_are_read(marked, level):
    data, train = marked if level == "graph" else ring(40), torch.arange(40) < 10

    def embeddings(y):
        guide = ClassGuide(y, train)
        return (
            Trainer(data, guide=guide, epochs=2, warmup=0, widths=[8], device="cpu")
            .fit(progress=False)
            .embed()
        )

    y = marked.y
    assert embeddings(y).equal(embeddings(y.where(train, 99)))
    assert not embeddings(y).equal(embeddings(y.where(~train, torch.arange(40) // 5)))


def test_it_guides_sampled_training_but_not_a_loader_that_hides_its_nodes():
    guide = ClassGuide(torch.arange(400) % 2, torch.arange(20))
    options = {"guide": guide, "batch_size": 80, "epochs": 1, "warmup": 0}
    assert len(Trainer(ring(400), fanout=[1], **options).fit(progress=False).scores) == 400
    with pytest.raises(ValueError, match="a loader's subgraphs need n_id"):
        Trainer(ring(400), loader=[ring(400).subgraph(torch.arange(50))], **options).fit(progress=False)
