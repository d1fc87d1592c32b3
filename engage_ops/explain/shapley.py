"""Sampled Shapley values of subgraphs. A set of nodes is an integer with a bit for each."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

# From [coalitions, nodes] marks of the nodes that keep their features, to one value for each.
Game = Callable[[Tensor], Tensor]


def to_sets(marks: Tensor) -> list[int]:
    rows = np.packbits(marks.cpu().numpy(), axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in rows]


def to_marks(sets: Sequence[int], nodes: int) -> Tensor:
    packed = np.frombuffer(b"".join(each.to_bytes((nodes + 7) // 8, "little") for each in sets), np.uint8)
    marks = np.unpackbits(packed.reshape(len(sets), -1), axis=1, count=nodes, bitorder="little")
    return torch.from_numpy(marks).bool()


class ShapleyValues:
    """What subgraphs, each as one player, add on average to coalitions of the nodes around them.

    All subgraphs share one set of draws, so that they compare well. Similar subgraphs then also share
    most of their coalitions, and each coalition is played once.
    """

    def __init__(self, game: Game, nodes: int, samples: int) -> None:
        self.game, self.nodes = game, nodes
        # In a random order of players, those before ours are each there with one uniform probability.
        # Its strata are sampled evenly.
        chance = (torch.arange(samples) + torch.rand(samples)) / samples
        self.came_earlier = to_sets(torch.rand(samples, nodes) < chance[:, None])
        self.played: dict[int, float] = {}

    def __call__(self, subgraphs: Sequence[int], players: Sequence[int]) -> list[float]:
        """A value for each subgraph, given its other players. Nodes in neither are always present."""
        everyone, coalitions = (1 << self.nodes) - 1, []
        for subgraph, others in zip(subgraphs, players, strict=True):
            without = [(earlier | ~others) & ~subgraph & everyone for earlier in self.came_earlier]
            coalitions += [coalition | subgraph for coalition in without] + without
        if new := [coalition for coalition in dict.fromkeys(coalitions) if coalition not in self.played]:
            self.played.update(zip(new, self.game(to_marks(new, self.nodes)).tolist(), strict=True))
        values = np.array([self.played[coalition] for coalition in coalitions]).reshape(len(subgraphs), 2, -1)
        return (values[:, 0] - values[:, 1]).mean(axis=1).tolist()
