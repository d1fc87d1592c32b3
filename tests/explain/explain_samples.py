import torch
from torch_geometric.data import Data
from torch_geometric.explain import Explainer
from torch_geometric.utils import to_undirected


def ring(nodes, features=5):
    around = torch.arange(nodes)
    edge_index = to_undirected(torch.stack([around, around.roll(1)]))
    return Data(torch.rand(nodes, features), edge_index, y=torch.tensor([nodes % 2]))


def explainer(model, algorithm, level, mode="regression", **options):
    config = {"mode": mode, "task_level": level, "return_type": options.pop("return_type", "raw")}
    options = {"explanation_type": "model", "node_mask_type": "object", "edge_mask_type": "object"} | options
    return Explainer(model, algorithm, model_config=config, **options)
