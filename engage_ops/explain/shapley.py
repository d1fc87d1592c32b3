"""Sampled Shapley values of subgraphs."""

from collections.abc import Callable

import torch
from torch import Tensor

# From [coalitions, nodes] marks of the nodes that keep their features, to one value for each.
Game = Callable[[Tensor], Tensor]


def shapley_values(game: Game, subgraphs: Tensor, players: Tensor, samples: int) -> Tensor:
    """What each subgraph, as one player, adds on average to coalitions of the nodes around it.

    ``subgraphs`` and ``players`` are ``[S, nodes]`` marks. Nodes in neither are always present.
    """
    # In a random order of players, those before ours are each there with one uniform probability.
    # Its strata are sampled evenly, and all subgraphs share the draws, so that they compare well.
    device, nodes = subgraphs.device, subgraphs.size(1)
    chance = (torch.arange(samples, device=device) + torch.rand(samples, device=device)) / samples
    came_earlier = torch.rand(samples, nodes, device=device) < chance[:, None]
    without = (came_earlier | ~players[:, None]) & ~subgraphs[:, None]
    coalitions = torch.stack([without | subgraphs[:, None], without])
    joined, alone = game(coalitions.flatten(0, 2)).view(2, len(subgraphs), samples)
    return (joined - alone).mean(dim=1)
