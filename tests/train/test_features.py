"""The fitted transform of features."""

import io

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch_geometric.data import Batch, Data
from torch_geometric.utils import stochastic_blockmodel_graph

from engage_ops.train import Trainer, load_dataset, read_tables
from engage_ops.train.data import column_codes
from engage_ops.train.data.features import Features
from engage_ops.train.data.inputs import collate

NO_EDGES = torch.empty(2, 0, dtype=torch.long)


def stored(data):
    """Fitted, and through a checkpoint's round trip."""
    file = io.BytesIO()
    torch.save(Features.fit(data).state(), file)
    file.seek(0)
    return Features(torch.load(file, weights_only=True))


def graph(x):
    return Data(x=x, edge_index=NO_EDGES)


@pytest.fixture
def table(tmp_path):
    def read(nodes, **options):
        (tmp_path / "edges.csv").write_text("source,target\na,b\n")
        (tmp_path / "nodes.csv").write_text(nodes)
        options = options or {"features": nodes.split()[0].split(",")[1:]}
        return read_tables(tmp_path / "edges.csv", tmp_path / "nodes.csv", **options)

    return read


@pytest.mark.parametrize(
    "x", [torch.eye(50), torch.eye(5).long(), torch.randn(99, 3), torch.eye(5).to_sparse()]
)
def test_ordinary_features_stay_as_they_are(x):
    data = graph(x)
    assert stored(data)(data) is data and Features()(data) is data and stored(data).describe() == ""


@pytest.mark.parametrize("name", ["Cora", "CiteSeer", "MUTAG", "PTC_MR", "IMDB-BINARY"])
def test_the_papers_data_stays_as_it_is(name, data_root):
    assert Features.fit(collate(load_dataset(name, data_root))).state() == {}


def test_large_columns_keep_their_order_and_do_not_drown_the_others():
    words = (torch.rand(500, 100) < 0.1).double()
    large = torch.stack([torch.randn(500).mul(5).exp(), 1.7e9 + torch.arange(500.0).double()], 1)
    data = graph(torch.cat([words, large], 1))
    features = stored(data)
    x = features(data).x
    assert x.dtype == torch.float32 and x[:, :100].equal(words.float()) and data.x[:, 100:].equal(large)
    assert x[:, 100:].norm() / words.norm() == pytest.approx(column_codes.SCALED_SHARE, rel=0.1)
    assert (x[:, 100:].gather(0, large.argsort(0)).diff(dim=0) >= 0).all() and len(x[:, 101].unique()) > 490
    assert features(graph(data.x[:7])).x.equal(x[:7])  # nothing is fitted again
    assert features(graph(data.x * 1e9)).x[:, 101].max() == x[:, 101].max()


@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_faults_in_a_tensor_are_not_hidden(fault):
    clean, faulty = graph(torch.tensor([[10.0], [20], [30]])), graph(torch.tensor([[10.0], [fault], [30]]))
    for fitted_to in (clean, faulty):
        assert stored(fitted_to)(faulty).x.isfinite().flatten().tolist() == [True, False, True]


def test_integers_are_categories_and_none_of_them_is_the_mask():
    bonds = {"edge_index": torch.tensor([[0, 1], [1, 0]]), "edge_attr": torch.tensor([1, 12])}
    data = Batch.from_data_list([Data(x=torch.tensor([[0, 1], [6, 0], [8, 0]]), **bonds)] * 2)
    features = stored(data)
    assert features(data).x[:3].tolist() == [[1, 0, 0, 0, 1], [0, 1, 0, 1, 0], [0, 0, 1, 1, 0]]
    assert features(data).edge_attr[:2].tolist() == [[1, 0], [0, 1]] and features(data).num_graphs == 2
    unseen = features(Data(x=torch.tensor([[7, 1]]), edge_index=NO_EDGES, edge_attr=torch.empty(0).long()))
    assert unseen.x.tolist() == [[0, 0, 0, 0, 1]] and unseen.edge_attr.shape == (0, 2)
    with pytest.raises(ValueError, match="takes 2 features, got 3"):
        features(graph(torch.ones(1, 3)))


def test_rare_categories_share_a_column(monkeypatch):
    monkeypatch.setattr(column_codes, "MOST_CATEGORIES", 2)
    features = stored(graph(torch.tensor([5, 5, 3, 3, 1, 2])))
    assert features(graph(torch.tensor([3, 5, 1, 9]))).x.argmax(1).tolist() == [0, 1, 2, 2]


def test_a_table_is_known_by_its_names(table):
    data = table("id,size,town,flag\na,0.001,Ulm,1\nb,,7,0\nc,0.003,,1\nd,0.002,Ulm,0\n")
    features = stored(data)
    x = features(data).x
    # size, flag, size's gap; then the town: gap, 7, Ulm
    assert x[:, 1:].tolist() == [[1, 0, 0, 0, 1], [0, 1, 0, 1, 0], [1, 0, 1, 0, 0], [0, 0, 0, 0, 1]]
    assert x[:, 0].tolist() == pytest.approx([-0.967, 0, 0.967, 0], abs=1e-3)
    assert features.describe() == "nodes: town as categories; size scaled; flag as given"

    later = "id,Town,flag,size\nb,7,0,\na,8,,0.001\n"
    for other in (table(later), table(later, **features.table_options())):
        assert features(other).x[0].equal(x[1]) and features(other).x[1, 1:].tolist() == [0] * 5
    with pytest.raises(ValueError, match="lacks 'town'"):
        features(table("id,size,flag\na,1,1\nb,2,0\n"))
    with pytest.raises(ValueError, match="'size' was numbers in training"):
        features(table("id,size,town,flag\na,big,Ulm,1\nb,small,Ulm,0\n"))
    with pytest.raises(ValueError, match="read_tables"):
        features(graph(data.x))


def communities(size=100):
    edges = stochastic_blockmodel_graph([size] * 2, [[0.1, 0.003], [0.003, 0.1]])
    data = Data(edge_index=edges, y=torch.arange(2 * size) // size, ids=[f"n{i}" for i in range(2 * size)])
    data.num_nodes = 2 * size
    return data


@pytest.mark.parametrize("by_id", [True, False])
def test_positions_survive_growth(by_id):
    grown = communities().subgraph(torch.randperm(200))
    old = torch.randperm(200)[:180] if by_id else torch.arange(180)
    if not by_id:
        del grown.ids
    data = grown.subgraph(old)
    features = stored(data)
    before, after = features(data).x, features(grown).x
    assert after[old, :-1].equal(before[:, :-1]) and data.x is None
    assert after[:, :-1].norm(dim=1).tolist() == pytest.approx([4] * 200, rel=1e-3)
    assert LogisticRegression().fit(before[:60], data.y[:60]).score(after, grown.y) > 0.95


def test_another_graph_gets_positions_of_its_own_and_a_warning():
    features, other = stored(communities()), communities(80)
    with pytest.warns(UserWarning, match="another graph"):
        x = features(other).x
    assert x.shape == (160, 13) and LogisticRegression().fit(x[::3], other.y[::3]).score(x, other.y) > 0.95


@pytest.mark.parametrize("edges", [NO_EDGES, torch.tensor([[0], [1]]), torch.tensor([[0, 1], [0, 1]])])
@pytest.mark.parametrize("count", [2, 40])
def test_positions_of_graphs_with_hardly_an_edge(edges, count):
    data = Data(edge_index=edges, num_nodes=count)
    assert stored(data)(data).x.isfinite().all()


@pytest.mark.slow
def test_large_columns_do_not_spoil_cora(data_root):
    cora = load_dataset("Cora", data_root)[0]
    spoilt = cora.clone()
    spoilt.x = torch.cat([cora.x, torch.rand(2708, 3) * torch.tensor([1e2, 1e4, 1e9])], 1)
    clean, mended = (
        Trainer(data, widths=(128,), lr=3e-3, epochs=30).fit(progress=False).evaluate("random").test
        for data in (cora, spoilt)
    )
    assert mended > max(75, clean - 2)


@pytest.mark.slow
def test_facebook_without_features_survives_growth(data_root):
    grown = read_tables(data_root / "facebook/edges.csv", data_root / "facebook/nodes.csv", label="page_type")
    old = torch.randperm(grown.num_nodes)[: round(grown.num_nodes / 1.05)]
    trainer = Trainer(grown.subgraph(old), guide="even", widths=(256,), epochs=5).fit(progress=False)
    before, after = (torch.nn.functional.normalize(z) for z in (trainer.embed(), trainer.embed(grown)))
    classifier = LogisticRegression(C=16).fit(before[:2000], grown.y[old[:2000]])
    rest = torch.ones(grown.num_nodes, dtype=torch.bool).index_fill(0, old[:2000], False)
    accuracy = classifier.score(before[2000:], grown.y[old[2000:]])
    assert accuracy > 0.82 and classifier.score(after[rest], grown.y[rest]) > accuracy - 0.02
